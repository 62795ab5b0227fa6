#include "graph/rules.h"

#include <cmath>

namespace sartor::ops {
namespace {

Shape batch_axes(const Shape &shape) {
  return sublist(shape, 0, std::max<int64_t>(std::ssize(shape) - 2, 0));
}

/// The order of the axes of `x`, with the last two swapped where it has them and that is asked for.
Ints matrix_order(const Tensor &x, bool is_transposed) {
  Ints order = axis_range(0, x.rank());
  if (is_transposed && x.rank() > 1) std::swap(order[x.rank() - 2], order[x.rank() - 1]);
  return order;
}

Shape product_shape(const Shape &a, const Shape &b) {
  require_equal(a.back(), b[b.size() == 1 ? 0 : b.size() - 2],
                "the first operand's columns ({}) must equal the second's rows ({})");
  Shape shape = broadcast_shapes(batch_axes(a), batch_axes(b));
  if (a.size() > 1) shape.push_back(a[a.size() - 2]);
  if (b.size() > 1) shape.push_back(b.back());
  return shape;
}

void expect_vectors_or_more(const Tensor &a, const Tensor &b) {
  if (a.rank() < 1 || b.rank() < 1)
    fail("operands must have rank 1 or more, got ", a.type(), " and ", b.type());
}

bool is_whole(double factor) { return factor == std::trunc(factor) && std::abs(factor) < 0x1p63; }

/// An integer `x` needs a whole factor, and wraps.
Tensor scaled(const Tensor &x, double factor) {
  if (factor == 1) return x;
  if (is_float(x.dtype())) return x * factor;
  return x * astype(constant(graph_of(x), Array::scalar(static_cast<int64_t>(factor))), x.dtype());
}

} // namespace

TensorType BatchMatmul::infer() const {
  if (x1.rank() < 2 || x2.rank() < 2)
    fail("operands must have rank 2 or more, got ", x1.type(), " and ", x2.type());
  return Matmul{x1, x2}.infer();
}

TensorType Matmul::infer() const {
  expect_vectors_or_more(x1, x2);
  return {x1.dtype(), product_shape(x1.shape(), x2.shape())};
}

Tensor Matmul::decompose() const {
  Tensor rows = x1.rank() == 1 ? expand_dims(x1, 0) : x1;
  Tensor columns = x2.rank() == 1 ? expand_dims(x2, 1) : x2;
  return reshape(batch_matmul(rows, columns), infer().shape);
}

TensorType Gemm::infer() const {
  expect_vectors_or_more(a, b);
  Shape shape = product_shape(permute(a.shape(), matrix_order(a, transpose_a)),
                              permute(b.shape(), matrix_order(b, transpose_b)));
  if (c) require_broadcasts_to(c.shape(), shape);
  return {a.dtype(), shape};
}

Tensor Gemm::decompose() const {
  Tensor rows = transpose(a, matrix_order(a, transpose_a));
  Tensor product = matmul(rows, transpose(b, matrix_order(b, transpose_b)));
  bool adds = c && beta != 0;
  bool is_exact = is_whole(alpha) && (!adds || is_whole(beta));
  DType working = is_float(a.dtype()) || is_exact ? a.dtype() : DType::float64;
  Tensor y = scaled(astype(product, working), alpha);
  if (adds) y = y + scaled(astype(c, working), beta);
  return reshape(astype(y, a.dtype()), infer().shape);
}

} // namespace sartor::ops
