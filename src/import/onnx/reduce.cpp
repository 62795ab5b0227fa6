#include "import/onnx/rules.h"

namespace sartor::onnx {
namespace {

using Reduction = Tensor (*)(const Operand &, const Axes &, bool);

template <Reduction op>
Results axes_as_attribute(Node &n) {
  Ints axes = n.list("axes");
  return op(n.input(0), axes.empty() ? Axes() : Axes(axes), n.flag("keepdims", true));
}

template <Reduction op>
Results axes_as_input(Node &n) {
  Ints axes = n.optional_input(1) ? n.integers(1) : Ints{};
  bool over_all = !n.flag("noop_with_empty_axes") && axes.empty();
  return op(n.input(0), over_all ? Axes() : Axes(axes), n.flag("keepdims", true));
}

template <Reduction op>
Results over_spatial_axes(Node &n) {
  Tensor x = n.input(0);
  if (x.rank() < 3) fail("the data must have rank 3 or more, got ", x.type());
  return op(x, axis_range(2, x.rank()), true);
}

} // namespace

std::vector<Rule> reduce_rules() {
  return {
      {"GlobalAveragePool", 1, over_spatial_axes<mean>},
      {"GlobalMaxPool", 1, over_spatial_axes<max>},
      {"ReduceMax", 1, axes_as_attribute<max>},
      {"ReduceMax", 18, axes_as_input<max>},
      {"ReduceMean", 1, axes_as_attribute<mean>},
      {"ReduceMean", 18, axes_as_input<mean>},
      {"ReduceMin", 1, axes_as_attribute<min>},
      {"ReduceMin", 18, axes_as_input<min>},
      {"ReduceSum", 1, axes_as_attribute<sum>},
      {"ReduceSum", 13, axes_as_input<sum>},
  };
}

} // namespace sartor::onnx
