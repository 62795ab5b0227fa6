#include "import/onnx/rules.h"

#include "import/common/computed_sizes.h"

namespace sartor::onnx {
namespace {

Results reshaped(Node &n) {
  Tensor x = n.input(0);
  Shape shape = n.sizes(1);
  return reshape_by_sizes(x, shape, n.flag("allowzero") ? std::nullopt : std::optional(x.shape()));
}

Results expanded(Node &n) {
  // The target broadcasts too: where it has a 1, the operand keeps its size.
  Tensor x = n.input(0);
  if (n.input(1).rank() != 1) fail("the shape must have rank 1, got ", n.input(1).type());
  Tensor target = broadcast_to(constant(n.graph, Array::scalar(true)), n.sizes_of(n.input(1)));
  return broadcast_to(x, where(target, x, x).shape());
}

Results squeezed(Node &n, Ints axes) {
  Tensor x = n.input(0);
  if (axes.empty())
    for (int64_t i = 0; i < x.rank(); ++i)
      if (n.assume(indicator(x.dim(i), 1))) axes.push_back(i);
  return squeeze(x, axes);
}

} // namespace

std::vector<Rule> reshape_rules() {
  return {
      {"Expand", 8, expanded},
      {"Reshape", 5, reshaped},
      {"Squeeze", 1, [](Node &n) { return squeezed(n, n.list("axes")); }},
      {"Squeeze", 13,
       [](Node &n) { return squeezed(n, n.optional_input(1) ? n.integers(1) : Ints{}); }},
  };
}

} // namespace sartor::onnx
