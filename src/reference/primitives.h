// Reference implementations of the primitive ops, written for clarity. Floats are computed in
// double.
#pragma once

#include "graph/ops.h"
#include "support/dtype/element.h"

#include <cmath>

namespace sartor::reference {

/// One node, with values for its operands and its symbols.
struct Call {
  const Node &node;
  const std::vector<Array> &operands;
  const Bindings &bindings;

  template <typename Op>
  Op op() const {
    return Op::read(node.args());
  }
  Ints evaluate(const Shape &shape) const { return sartor::evaluate(shape, bindings); }
  /// An array for the result, with its elements unset.
  Array result() const {
    return Array::empty(node.result().dtype(), evaluate(node.result().shape()));
  }
};

struct Primitive {
  const OpDef &def;
  Array (*evaluate)(const Call &);
};

std::vector<Primitive> elementwise_primitives();
std::vector<Primitive> in_order_primitives();
std::vector<Primitive> movement_primitives();
std::vector<Primitive> reducing_primitives();

/// Calls `action` with a zero of the widest type of `dtype`'s kind. Bools count as unsigned.
template <typename Action>
void with_wide_type(DType dtype, Action &&action) {
  if (is_float(dtype))
    action(double{});
  else if (is_signed_integer(dtype))
    action(int64_t{});
  else
    action(uint64_t{});
}

/// The strides that read an array of `shape` as though it were broadcast to `rank` axes. They count
/// elements.
Ints broadcast_strides(const Ints &shape, size_t rank);

// In the functions below, integers wrap on overflow, and NaN propagates.

template <typename T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

template <typename T>
T plus(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) + static_cast<Wrapping<T>>(b));
}
template <typename T>
T times(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) * static_cast<Wrapping<T>>(b));
}
template <typename T>
T larger(T a, T b) {
  return a > b || std::isnan(a) ? a : b;
}
template <typename T>
T smaller(T a, T b) {
  return a < b || std::isnan(a) ? a : b;
}

/// For a sum, prod, max or min.
template <typename T>
auto combiner(ReduceKind kind) {
  return kind == ReduceKind::sum    ? plus<T>
         : kind == ReduceKind::prod ? times<T>
         : kind == ReduceKind::max  ? larger<T>
                                    : smaller<T>;
}
} // namespace sartor::reference
