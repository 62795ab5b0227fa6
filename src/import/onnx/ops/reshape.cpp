#include "import/onnx/rules.h"

#include "import/common/computed_sizes.h"
#include "import/common/indexing.h"

namespace sartor::onnx {
namespace {

Results reshaped_by_attribute(Node &n) {
  return reshape_by_sizes(n.input(0), to_shape(n.attribute<Ints>("shape")), n.input(0).shape());
}

Results reshaped(Node &n) {
  Tensor x = n.input(0);
  Shape shape = n.sizes(1);
  return reshape_by_sizes(x, shape, n.flag("allowzero") ? std::nullopt : std::optional(x.shape()));
}

Results expanded(Node &n) {
  // The target broadcasts too: where it has a 1, the operand keeps its size.
  Tensor x = n.input(0);
  Tensor target = broadcast_to(constant(n.graph, Array::scalar(true)), n.sizes_of(n.input(1)));
  return broadcast_to(x, where(target, x, x).shape());
}

Results squeezed(Node &n, Ints axes) {
  Tensor x = n.input(0);
  if (axes.empty())
    for (int64_t i = 0; i < x.rank(); ++i)
      if (n.assume(indicator(x.dim(i), 1))) axes.push_back(i);
  return squeeze(x, distinct_axes(axes, x.rank()));
}

} // namespace

std::vector<Rule> reshape_rules() {
  return {
      {"Expand", 8, expanded},
      {"Reshape", 1, reshaped_by_attribute},
      {"Reshape", 5, reshaped},
      {"Squeeze", 1, [](Node &n) { return squeezed(n, n.list("axes")); }},
      {"Squeeze", 13,
       [](Node &n) { return squeezed(n, n.optional_input(1) ? n.integers(1) : Ints{}); }},
  };
}

} // namespace sartor::onnx
