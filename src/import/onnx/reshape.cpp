#include "import/onnx/rules.h"

#include "base/polynomial.h"

namespace sartor::onnx {
namespace {

/// 1 where `size` is `value`, and otherwise 0.
Dim indicator(const Dim &size, int64_t value) {
  return 1 - Dim::min(Dim::max(size - value, value - size), 1);
}

/// Where a run gives the sizes, any of them may be the 0 or the -1 that stands for another.
Shape resolved_in_run(Node &n, const Tensor &x, Shape shape, bool copies_zeros) {
  Shape is_open;
  Dim others = 1;
  Dim open_count = 0;
  for (int64_t i = 0; i < std::ssize(shape); ++i) {
    is_open.push_back(indicator(shape[i], -1));
    if (copies_zeros && i < x.rank()) shape[i] = shape[i] + indicator(shape[i], 0) * x.dim(i);
    others = others * Dim::max(shape[i], is_open[i]);
    open_count = open_count + is_open[i];
  }
  n.require(
      {Relation::at_most, open_count, 1, "the sizes that are -1 ({}) must number {} at most"});
  n.require({Relation::at_most, open_count, others,
             "a size of -1 needs the others to multiply to {} or more, got {}"});
  for (size_t i = 0; i < shape.size(); ++i) {
    shape[i] = shape[i] + is_open[i] * (element_count(x.shape()) / others + 1);
    // A plain symbol keeps the expressions of later ops short.
    if (depends_on_data(shape[i])) shape[i] = bind_sizes(sizes(n.graph, {shape[i]}))[0];
  }
  return shape;
}

Results reshaped(Node &n) {
  Tensor x = n.input(0);
  Shape shape = n.sizes(1);
  bool copies_zeros = !n.flag("allowzero");
  if (std::ranges::any_of(shape, has_signed_symbol))
    return reshape(x, resolved_in_run(n, x, shape, copies_zeros));
  for (int64_t i = 0; copies_zeros && i < std::ssize(shape); ++i) {
    if (shape[i] == 0)
      shape[i] = x.dim(i);
    else if (i < x.rank() && shape[i] != x.dim(i) && !shape[i].is_constant())
      // A size that turns out to be 0 would mean "as the operand", which a run cannot follow.
      n.require({Relation::at_most, Dim::min(x.dim(i), 1), shape[i],
                 "a computed size must be {} or more, got {}"});
  }
  return reshape(x, shape);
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
