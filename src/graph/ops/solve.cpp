#include "graph/control_flow.h"
#include "graph/gradients.h"
#include "sartor/einsum.h"

namespace sartor::ops {
namespace {

/// The number of rows, and of columns.
Dim order_of(const Tensor &a) {
  if (a.rank() < 2) fail("the matrix must have rank 2 or more, got ", a.type());
  return require_equal(a.dim(-2), a.dim(-1), "the matrix's rows ({}) must equal its columns ({})");
}

Tensor identity_like(const Tensor &a) {
  Tensor rows = positions_along(a, -2);
  return broadcast_to(astype(equal(rows, positions_along(a, -1)), a.dtype()), a.shape());
}

/// P A = L U, each transposed, as gradients need them.
struct TransposedFactors {
  TransposedFactors(const Tensor &lu, const Tensor &pivots) {
    Tensor ones = identity_like(lu);
    lower = transpose_matrices(tril(lu, -1) + ones);
    upper = transpose_matrices(triu(lu));
    swaps = transpose_matrices(solve_factored(ones, pivots, ones));
  }

  Tensor lower, upper, swaps;
};

/// Computes one determinant per element, which is slow, so use it only for singular matrices.
Tensor cofactors(const Tensor &a) {
  Tensor ones = identity_like(a);
  Dim order = order_of(a);
  Tensor numbers = iota(graph_of(a), order);
  auto of_row = [&](const Tensor &row, const std::vector<Tensor> &) {
    // With its row replaced by a unit vector, the determinant is that element's cofactor.
    Tensor is_replaced = expand_dims(equal(numbers, row), 1);
    Tensor units = expand_dims(ones, -2);
    return std::vector{det(where(is_replaced, units, expand_dims(a, -3)))};
  };
  Tensor rows = scan_steps(graph_of(a), order, {}, of_row)[0];
  return transpose(rows, joined(axis_range(1, a.rank() - 1), Ints{0, a.rank() - 1}));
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

Tensor Inv::decompose() const { return solve(a, identity_like(a)); }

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

FactorMatrices::Gradients FactorMatrices::gradient(const std::vector<Tensor> &y,
                                                   const std::vector<Tensor> &dy) const {
  TransposedFactors factors(y[0], y[1]);
  Tensor of_lower = tril(matmul(factors.lower, tril(dy[0], -1)), -1);
  Tensor both = of_lower + triu(matmul(triu(dy[0]), factors.upper));
  Tensor left = transpose_matrices(solve(factors.lower, both));
  Tensor unswapped = transpose_matrices(solve(transpose_matrices(factors.upper), left));
  return {matmul(factors.swaps, unswapped)};
}

SolveFactored::Gradients SolveFactored::gradient(const Tensor &y, const Tensor &dy) const {
  TransposedFactors factors(lu, pivots);
  Tensor halfway = solve(factors.upper, dy);
  Tensor swapped = solve(factors.lower, halfway);
  Tensor rows = transpose_matrices(y);
  Tensor of_upper = triu(matmul(halfway, rows));
  Tensor of_lower = tril(matmul(swapped, matmul(rows, factors.upper)), -1);
  return {.lu = -(of_upper + of_lower), .b = matmul(factors.swaps, swapped)};
}

Solve::Gradients Solve::gradient(const Tensor &y, const Tensor &dy) const {
  auto columns = [&](const Tensor &x) { return b.rank() == 1 ? expand_dims(x, -1) : x; };
  Tensor turned = transpose_matrices(a);
  Tensor of_b = solve(turned, columns(dy));
  Tensor of_a = -matmul(of_b, transpose_matrices(columns(y)));
  return {unbroadcast(of_a, a.shape()),
          unbroadcast(b.rank() == 1 ? squeeze(of_b, -1) : of_b, b.shape())};
}

Det::Gradients Det::gradient(const Tensor &y, const Tensor &dy) const {
  if (element_count(a.shape()) == 0) return {};
  Tensor inverse = transpose_matrices(inv(a));
  Tensor slopes = cond(
      all(isfinite(inverse)), [&] { return std::vector{expand_dims(y, {-2, -1}) * inverse}; },
      [&] { return std::vector{reshape(cofactors(a), a.shape())}; })[0];
  return {expand_dims(dy, {-2, -1}) * slopes};
}

} // namespace sartor::ops
