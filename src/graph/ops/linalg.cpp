#include "graph/gradients.h"

#include "support/integer.h"

#include <cmath>

namespace sartor::ops {
namespace {

/// The identity permutation, with the last two axes swapped if `is_transposed` and the rank is 2 or
/// more.
Ints matrix_order(const Tensor &x, bool is_transposed) {
  Ints order = axis_range(0, x.rank());
  if (is_transposed && x.rank() > 1) std::swap(order[x.rank() - 2], order[x.rank() - 1]);
  return order;
}

Shape product_shape(const Shape &a, const Shape &b) {
  require_equal(a.back(), b[b.size() == 1 ? 0 : b.size() - 2],
                "the first operand's columns ({}) must equal the second's rows ({})");
  Shape shape = broadcast_shapes(matrix_batch(a), matrix_batch(b));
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

/// A slot for each entry of `group`, such that each block of slots serves a single group. The
/// blocks in use come first.
Tensor slots_by_group(const Tensor &group, const Dim &group_count, const Dim &block_size) {
  Tensor candidates = iota(graph_of(group), group_count);
  Tensor is_member = astype(equal(expand_dims(group, 1), candidates), DType::int64);
  Tensor room = truncate_divide(sum(is_member, 0) + (block_size - 1), block_size) * block_size;
  Tensor first_slots = cumsum(room, 0, true);
  return sum((first_slots + cumsum(is_member, 0, true)) * is_member, 1);
}

/// Whether `x` is a transpose that moves the last axis.
bool is_turned(const Tensor &x) {
  auto op = match<Transpose>(x);
  return op && permutation_of(*op).back() != x.rank() - 1;
}

/// a @ b as the gradient of `operand`. If `operand` is a transpose, computes (b^T @ a^T)^T, so that
/// the result has the layout of the untransposed tensor.
Tensor gradient_product(const Tensor &a, const Tensor &b, const Tensor &operand) {
  if (!is_turned(operand)) return unbroadcast(batch_matmul(a, b), operand.shape());
  Tensor first = transpose_matrices(b);
  return unbroadcast(transpose_matrices(batch_matmul(first, transpose_matrices(a))),
                     operand.shape());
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

TensorType GroupedMatmul::infer() const {
  if (x.rank() != 2 || weights.rank() != 3 || groups.rank() != 2)
    fail("operands must have ranks 2, 3 and 2, got ", x.type(), ", ", weights.type(), " and ",
         groups.type());
  require_equal(groups.dim(0), x.dim(0), "the rows of groups ({}) must equal those of x ({})");
  Take{weights, groups, 0}.infer();
  return {x.dtype(), joined(groups.shape(), Shape{product_shape(x.shape(), weights.shape())[2]})};
}

Tensor GroupedMatmul::decompose() const {
  if (element_count(groups.shape()) == 0) return broadcast_to(scalar_like(x, 0), infer().shape);
  Graph graph = graph_of(x);
  Tensor group = take(iota(graph, weights.dim(0)), flatten_from(groups, 0), 0);
  // The block size is the mean number of entries per group, so padding at most doubles the work.
  const Dim &picks = group.dim(0);
  Dim block_size = Dim::max(ceil_divide(picks, Dim::max(weights.dim(0), 1)), 1);
  Dim blocks = Dim::min(picks, picks / block_size + weights.dim(0));
  Tensor slot = slots_by_group(group, weights.dim(0), block_size);
  auto in_slots = [&](const Tensor &values) {
    Tensor unused = broadcast_to(scalar_like(values, 0), {blocks * block_size});
    return reshape(scatter(unused, slot, values, 0), {blocks, block_size});
  };
  Tensor slot_rows =
      in_slots(flatten_from(broadcast_to(positions_along(groups, 0), groups.shape()), 0));
  Tensor block_groups = max(in_slots(group), 1);
  auto multiply_block = [&](const Tensor &block, const std::vector<Tensor> &) {
    Tensor rows = take(x, take(slot_rows, block, 0), 0);
    return std::vector{batch_matmul(rows, take(weights, take(block_groups, block, 0), 0))};
  };
  Tensor products = scan_steps(graph, blocks, {}, multiply_block)[0];
  return take(reshape(products, {blocks * block_size, weights.dim(2)}),
              reshape(slot, groups.shape()), 0);
}

TensorType HammingDistance::infer() const {
  if (x1.rank() < 2 || x2.rank() < 2)
    fail("operands must have rank 2 or more, got ", x1.type(), " and ", x2.type());
  require_equal(x1.dim(-1), x2.dim(-1), "the rows must have one length, got {} and {}");
  Shape batch = broadcast_shapes(matrix_batch(x1.shape()), matrix_batch(x2.shape()));
  return {DType::int64, joined(batch, Shape{x1.dim(-2), x2.dim(-2)})};
}

Tensor HammingDistance::decompose() const {
  Tensor rows = expand_dims(x1, -2);
  DType bits = parse_dtype(message("uint", dtype_size(x1.dtype()) * 8));
  Tensor differing = astype(bitwise_xor(rows, expand_dims(x2, -3)), bits);
  return sum(astype(bitwise_count(differing), DType::int64), -1);
}

BatchMatmul::Gradients BatchMatmul::gradient(const Tensor &, const Tensor &dy) const {
  Tensor of_x1 = gradient_product(dy, transpose_matrices(x2), x1);
  if (x2.rank() > 2) return {of_x1, gradient_product(transpose_matrices(x1), dy, x2)};
  // If x2 is a single matrix, fold the batch into K, the summed dimension.
  Dim rows = element_count(sublist(x1.shape(), 0, x1.rank() - 1));
  Tensor columns = transpose(reshape(x1, {rows, x1.dim(-1)}));
  return {of_x1, gradient_product(columns, reshape(dy, {rows, dy.dim(-1)}), x2)};
}

} // namespace sartor::ops
