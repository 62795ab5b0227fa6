// Ops that read a tensor's type, and not its elements.
#include "graph/rules.h"

namespace sartor::ops {
namespace {

Tensor size_scalar(const Tensor &x, const Dim &size) {
  return reshape(sizes(graph_of(x), {size}), {});
}

} // namespace

TensorType ShapeOf::infer() const { return {DType::int64, {x.rank()}}; }
Tensor ShapeOf::decompose() const { return sizes(graph_of(x), x.shape()); }

TensorType RankOf::infer() const { return {DType::int64, {}}; }
Tensor RankOf::decompose() const { return size_scalar(x, x.rank()); }

TensorType SizeOf::infer() const {
  resolve_axes(axis, x.rank());
  return {DType::int64, {}};
}

Tensor SizeOf::decompose() const {
  return size_scalar(x, element_count(permute(x.shape(), resolve_axes(axis, x.rank()))));
}

TensorType Coordinates::infer() const {
  normalize_axis(axis, x.rank());
  return {DType::int64, x.shape()};
}

Tensor Coordinates::decompose() const { return broadcast_to(positions_along(x, axis), x.shape()); }

TensorType EnsureShape::infer() const {
  if (std::ssize(shape) != x.rank()) fail("expected the shape ", shape, ", got ", x.type());
  TensorType type = x.type();
  for (int64_t i = 0; i < x.rank(); ++i) {
    if (shape[i] == -1) continue;
    require_size(shape[i]);
    type.shape[i] =
        require_equal(shape[i], x.dim(i), message("axis ", i, " must have size {}, got {}"));
  }
  return type;
}

Tensor EnsureShape::decompose() const { return reshape(x, infer().shape); }

TensorType EnsureDtype::infer() const {
  if (x.dtype() != dtype) fail("x must hold ", dtype, ", got ", x.type());
  return x.type();
}

Tensor EnsureDtype::decompose() const { return x; }

} // namespace sartor::ops
