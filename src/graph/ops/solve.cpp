#include "graph/rules.h"
#include "sartor/einsum.h"

namespace sartor::ops {
namespace {

/// The number of rows, and of columns.
Dim order_of(const Tensor &a) {
  if (a.rank() < 2) fail("the matrix must have rank 2 or more, got ", a.type());
  return require_equal(a.dim(-2), a.dim(-1), "the matrix's rows ({}) must equal its columns ({})");
}

} // namespace

std::vector<TensorType> FactorMatrices::infer() const {
  return {a.type(), {DType::int64, joined(matrix_batch(a.shape()), Shape{order_of(a)})}};
}

std::vector<TensorType> LuFactor::infer() const { return FactorMatrices{a}.infer(); }
std::vector<Tensor> LuFactor::decompose() const { return factor_matrices(a); }

TensorType SolveFactored::infer() const {
  if (b.rank() != lu.rank() || matrix_batch(b.shape()) != matrix_batch(lu.shape()))
    fail("b must have the batch axes of ", lu.type(), ", got ", b.type());
  return LuSolve{lu, pivots, b}.infer();
}

TensorType LuSolve::infer() const {
  TensorType type = Solve{lu, b}.infer();
  if (pivots.rank() != lu.rank() - 1)
    fail("pivots must have rank ", lu.rank() - 1, ", got ", pivots.type());
  for (int64_t axis = 0; axis < pivots.rank(); ++axis)
    require_equal(pivots.dim(axis), lu.dim(axis),
                  message("axis ", axis, " of the pivots ({}) must equal that of the matrix ({})"));
  return type;
}

Tensor LuSolve::decompose() const {
  Shape batch = broadcast_shapes(matrix_batch(lu.shape()), matrix_batch(b.shape()));
  auto batched = [&](const Tensor &x, int64_t own_axes) {
    return broadcast_to(x, joined(batch, sublist(x.shape(), x.rank() - own_axes, x.rank())));
  };
  Tensor factors = batched(lu, 2);
  Tensor swaps = batched(pivots, 1);
  Tensor columns = batched(b.rank() == 1 ? expand_dims(b, 1) : b, 2);
  return reshape(solve_factored(factors, swaps, columns), infer().shape);
}

TensorType Solve::infer() const {
  Dim order = order_of(a);
  if (b.rank() < 1) fail("b must have rank 1 or more, got ", b.type());
  Shape own = sublist(b.shape(), std::ssize(matrix_batch(b.shape())), b.rank());
  require_equal(own[0], order, "the rows of b ({}) must equal the matrix's ({})");
  return {a.dtype(),
          joined(broadcast_shapes(matrix_batch(a.shape()), matrix_batch(b.shape())), own)};
}

Tensor Solve::decompose() const {
  std::vector<Tensor> factors = lu_factor(a);
  return lu_solve(factors[0], factors[1], b);
}

TensorType Inv::infer() const { return LuFactor{a}.infer()[0]; }

Tensor Inv::decompose() const {
  Tensor rows = positions_along(a, -2);
  return solve(a, astype(equal(rows, positions_along(a, -1)), a.dtype()));
}

TensorType Det::infer() const {
  order_of(a);
  return {a.dtype(), matrix_batch(a.shape())};
}

Tensor Det::decompose() const {
  // In float32, the product could overflow on its way to a result that fits.
  std::vector<Tensor> factors = lu_factor(astype(a, DType::float64));
  Tensor diagonal = einsum("...ii->...i", {factors[0]});
  Tensor stayed = equal(factors[1], positions_along(factors[1], -1));
  return astype(prod(where(stayed, diagonal, -diagonal), -1), a.dtype());
}

} // namespace sartor::ops
