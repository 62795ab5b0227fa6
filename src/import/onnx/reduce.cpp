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

/// `after` of the sum of `before` of each element.
template <Tensor (*before)(const Operand &), Tensor (*after)(const Operand &)>
Tensor summed(const Operand &x, const Axes &axes, bool keepdims) {
  return after(sum(before(x), axes, keepdims));
}

Tensor unchanged(const Operand &x) { return std::get<Tensor>(x.value); }

template <Reduction op>
Results index_of(Node &n) {
  Tensor x = n.input(0);
  int64_t axis = n.integer("axis", 0);
  bool keepdims = n.flag("keepdims", true);
  if (!n.flag("select_last_index")) return op(x, axis, keepdims);
  return x.dim(axis) - 1 - op(flip(x, axis), axis, keepdims);
}

} // namespace

std::vector<Rule> reduce_rules() {
  return {
      {"ArgMax", 1, index_of<argmax>},
      {"ArgMin", 1, index_of<argmin>},
      {"GlobalAveragePool", 1, over_spatial_axes<mean>},
      {"GlobalMaxPool", 1, over_spatial_axes<max>},
      {"ReduceL1", 1, axes_as_attribute<summed<abs, unchanged>>},
      {"ReduceL1", 18, axes_as_input<summed<abs, unchanged>>},
      {"ReduceL2", 1, axes_as_attribute<summed<square, sqrt>>},
      {"ReduceL2", 18, axes_as_input<summed<square, sqrt>>},
      {"ReduceLogSum", 1, axes_as_attribute<summed<unchanged, log>>},
      {"ReduceLogSum", 18, axes_as_input<summed<unchanged, log>>},
      {"ReduceLogSumExp", 1, axes_as_attribute<logsumexp>},
      {"ReduceLogSumExp", 18, axes_as_input<logsumexp>},
      {"ReduceMax", 1, axes_as_attribute<max>},
      {"ReduceMax", 18, axes_as_input<max>},
      {"ReduceMean", 1, axes_as_attribute<mean>},
      {"ReduceMean", 18, axes_as_input<mean>},
      {"ReduceMin", 1, axes_as_attribute<min>},
      {"ReduceMin", 18, axes_as_input<min>},
      {"ReduceProd", 1, axes_as_attribute<prod>},
      {"ReduceProd", 18, axes_as_input<prod>},
      {"ReduceSum", 1, axes_as_attribute<sum>},
      {"ReduceSum", 13, axes_as_input<sum>},
      {"ReduceSumSquare", 1, axes_as_attribute<summed<square, unchanged>>},
      {"ReduceSumSquare", 18, axes_as_input<summed<square, unchanged>>},
  };
}

} // namespace sartor::onnx
