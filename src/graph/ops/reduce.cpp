#include "graph/gradients.h"

#include <cmath>

namespace sartor::ops {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

TensorType reduced_type(const Tensor &x, const Axes &axis, bool keepdims) {
  Ints axes = resolve_axes(axis, x.rank());
  Shape shape;
  for (int64_t i = 0; i < x.rank(); ++i) {
    if (!contains(axes, i))
      shape.push_back(x.dim(i));
    else if (keepdims)
      shape.emplace_back(1);
  }
  return {x.dtype(), shape};
}

Tensor reduced(const Tensor &x, ReduceKind kind, const Axes &axis) {
  Ints axes = resolve_axes(axis, x.rank());
  return axes.empty() ? x : reduce(x, kind, axes);
}

template <typename Op>
Tensor skipping_nan(const Op &op, Tensor (*extreme)(const Operand &, const Axes &, bool),
                    double identity) {
  if (!is_float(op.x.dtype())) return extreme(op.x, op.axis, op.keepdims);
  Tensor is_missing = isnan(op.x);
  Tensor found = extreme(where(is_missing, identity, op.x), op.axis, op.keepdims);
  return where(all(is_missing, op.axis, op.keepdims), std::numeric_limits<double>::quiet_NaN(),
               found);
}

TensorType index_type(const Tensor &x, const Axes &axis, bool keepdims) {
  if (axis.list) expect_length("axis", *axis.list, 1);
  require({Relation::at_most, 1, axis.list ? x.dim(axis.list->front()) : element_count(x.shape()),
           "an index needs {} element or more, got {}"});
  return {DType::int64, reduced_type(x, axis, keepdims).shape};
}

Tensor first_index_of(const Tensor &operand, ReduceKind kind, const Axes &axis) {
  Tensor x = axis.list ? operand : reshape(operand, {-1});
  int64_t along = axis.list ? axis.list->front() : 0;
  Tensor is_found = equal(x, reduced(x, kind, along));
  if (is_float(x.dtype())) is_found = logical_or(is_found, isnan(x));
  return reduced(where(is_found, positions_along(x, along), x.dim(along)), ReduceKind::min, along);
}

/// For each element, the product of the others along the axes. It divides by none of them.
Tensor product_of_others(Tensor x, const Ints &axes) {
  Tensor others;
  for (int64_t axis : axes) {
    Tensor before = cumprod(x, axis, true);
    Tensor around = before * cumprod(x, axis, true, true);
    others = others ? others * around : around;
    x = prod(x, axis, true);
  }
  return others;
}

} // namespace

TensorType Reduce::infer() const {
  expect_reduce_kind(kind, {ReduceKind::sum, ReduceKind::prod, ReduceKind::max, ReduceKind::min});
  if (axes != resolve_axes(axes, x.rank())) fail("axes must be sorted from 0 up, got ", axes);
  return reduced_type(x, axes, true);
}

TensorType Sum::infer() const { return reduced_type(x, axis, keepdims); }
TensorType Mean::infer() const { return reduced_type(x, axis, keepdims); }
TensorType Max::infer() const { return reduced_type(x, axis, keepdims); }
TensorType Min::infer() const { return reduced_type(x, axis, keepdims); }

Tensor Sum::decompose() const { return reshape(reduced(x, ReduceKind::sum, axis), infer().shape); }

Tensor Max::decompose() const {
  if (x.dtype() == DType::boolean) return any(x, axis, keepdims);
  return reshape(reduced(x, ReduceKind::max, axis), infer().shape);
}

Tensor Min::decompose() const {
  if (x.dtype() == DType::boolean) return all(x, axis, keepdims);
  return reshape(reduced(x, ReduceKind::min, axis), infer().shape);
}

TensorType Nanmax::infer() const { return reduced_type(x, axis, keepdims); }
TensorType Nanmin::infer() const { return reduced_type(x, axis, keepdims); }
Tensor Nanmax::decompose() const { return skipping_nan(*this, max, -infinity); }
Tensor Nanmin::decompose() const { return skipping_nan(*this, min, infinity); }

Tensor Mean::decompose() const {
  Dim count = element_count(permute(x.shape(), resolve_axes(axis, x.rank())));
  return reshape(reduced(x, ReduceKind::sum, axis) / count, infer().shape);
}

TensorType Prod::infer() const { return reduced_type(x, axis, keepdims); }
TensorType Var::infer() const { return reduced_type(x, axis, keepdims); }
TensorType Logsumexp::infer() const { return reduced_type(x, axis, keepdims); }
TensorType All::infer() const { return reduced_type(x, axis, keepdims); }
TensorType Any::infer() const { return reduced_type(x, axis, keepdims); }
TensorType Argmax::infer() const { return index_type(x, axis, keepdims); }
TensorType Argmin::infer() const { return index_type(x, axis, keepdims); }

Tensor Prod::decompose() const {
  return reshape(reduced(x, ReduceKind::prod, axis), infer().shape);
}
Tensor Var::decompose() const { return mean(square(x - mean(x, axis, true)), axis, keepdims); }
Tensor All::decompose() const { return not_equal(min(astype(x, DType::uint8), axis, keepdims), 0); }
Tensor Any::decompose() const { return not_equal(max(astype(x, DType::uint8), axis, keepdims), 0); }
Tensor Argmax::decompose() const {
  return reshape(first_index_of(x, ReduceKind::max, axis), infer().shape);
}
Tensor Argmin::decompose() const {
  return reshape(first_index_of(x, ReduceKind::min, axis), infer().shape);
}

Tensor Logsumexp::decompose() const {
  Tensor largest = max(x, axis, true);
  Tensor shift = where(isfinite(largest), largest, 0); // Subtracting an infinity would give NaN.
  return reshape(log(sum(exp(x - shift), axis, true)) + shift, infer().shape);
}

TensorType VectorNorm::infer() const {
  if (std::isnan(ord) || ord <= 0) fail("ord must be above 0, got ", ord);
  return reduced_type(x, axis, keepdims);
}

Tensor VectorNorm::decompose() const {
  if (ord == 1) return sum(abs(x), axis, keepdims);
  if (ord == 2) return norm_from(sum(square(x), axis, keepdims), 2);
  if (ord == infinity) return maximum(max(abs(x), axis, keepdims), 0);
  return norm_from(sum(power(abs(x), ord), axis, keepdims), ord);
}

Reduce::Gradients Reduce::gradient(const Tensor &y, const Tensor &dy) const {
  if (kind == ReduceKind::sum || axes.empty()) return {broadcast_to(dy, x.shape())};
  if (kind == ReduceKind::prod) return {dy * product_of_others(x, axes)};
  Tensor is_taken = equal(x, y);
  is_taken = logical_or(is_taken, isnan(x));
  return {where(is_taken, dy / sum(astype(is_taken, x.dtype()), axes, true), 0)};
}

Logsumexp::Gradients Logsumexp::gradient(const Tensor &y, const Tensor &dy) const {
  Shape kept = reduced_type(x, axis, true).shape;
  Tensor shares = exp(x - reshape(y, kept));
  // Where every term is minus infinity, the softmax weights are NaN.
  shares = where(equal(x, -infinity), 0, shares);
  return {reshape(dy, kept) * shares};
}

} // namespace sartor::ops
