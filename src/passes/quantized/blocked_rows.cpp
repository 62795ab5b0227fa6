#include "passes/quantized/blocked_rows.h"

#include "graph/rules.h"
#include "passes/canonicalize/constants.h"
#include "passes/quantized/lazy_weights.h"
#include "passes/quantized/narrow_storage.h"
#include "passes/quantized/quantized.h"

namespace sartor {
namespace {

bool is_one_number(const Tensor &x) { return element_count(x.shape()) == 1; }

/// Whether `op` has whole blocks along the rows of a constant matrix, and any zero point is
/// constant. It leaves the scale open.
bool has_blocked_rows(const ops::Dequantize &op) {
  return match<ops::Constant>(op.x) && op.x.rank() == 2 && is_integer(op.x.dtype()) &&
         dtype_bits(op.x.dtype()) <= 8 && op.scale.dtype() == DType::float32 &&
         !is_one_number(op.scale) && normalize_axis(op.axis, 2) == 1 && op.block_size > 0 &&
         op.block_size % compressed_rows == 0 && op.x.dim(1) % op.block_size == 0 &&
         (!op.zero_point || match<ops::Constant>(op.zero_point));
}

/// The blocks that share one float of this scale or minimum, or 0 if kernels cannot take it.
int64_t blocks_per_float(const Tensor &factor) {
  if (match<ops::Constant>(factor)) return 1;
  auto op = match<ops::Dequantize>(factor);
  bool suits = op && has_blocked_rows(*op) && match<ops::Constant>(op->scale) &&
               (!op->zero_point || is_one_number(op->zero_point));
  return suits ? op->block_size : 0;
}

/// The constant as a matrix of floats in their `shortest` type.
Array shortest_matrix(const Tensor &x) {
  return shortest(constant_value(x)).reshaped({x.dim(0).value(), x.dim(1).value()});
}

Tensor transposed_constant(const Graph &graph, const Array &matrix) {
  return constant(graph, transposed_copy(matrix));
}

Tensor zero_point_load(const Tensor &zero_point) {
  if (!zero_point) return {};
  Graph graph = graph_of(zero_point);
  if (!is_one_number(zero_point)) return transposed_constant(graph, shortest_matrix(zero_point));
  return constant(graph, shortest(constant_value(zero_point)).reshaped({}));
}

/// A scale or a minimum as [blocks, N].
Tensor factor_load(const Tensor &factor) {
  Graph graph = graph_of(factor);
  auto op = match<ops::Dequantize>(factor);
  if (!op) return transposed_constant(graph, shortest_matrix(factor));
  Array codes = constant_value(op->x);
  // A super-block's sub-scales need fill only whole bytes, so any number of them may take 6 bits.
  int64_t bits = narrow_value_bits(codes, 16);
  std::array parts{transposed_constant(graph, codes), factor_load(op->scale),
                   zero_point_load(op->zero_point)};
  return dequantize_load(parts[0], parts[1], parts[2], {}, DType::float32, false, 0, bits);
}

std::optional<IndexedLevels> levels_of(const ops::Dequantize &op) {
  return op.zero_point ? std::nullopt : IndexedLevels::of(constant_value(op.x));
}

Tensor factor_rows(const Tensor &factor, const Tensor &rows);

/// Applies these rows of the scale and the zero point of `op` to `codes`.
Tensor dequantized_rows(const ops::Dequantize &op, const Tensor &codes, const Tensor &rows) {
  Tensor scale = factor_rows(op.scale, rows), zero_point = op.zero_point;
  if (zero_point && !is_one_number(zero_point)) zero_point = factor_rows(zero_point, rows);
  return dequantize(codes, scale, zero_point, 1, op.block_size);
}

Tensor factor_rows(const Tensor &factor, const Tensor &rows) {
  if (auto op = match<ops::Dequantize>(factor))
    return dequantized_rows(*op, take(op->x, rows, 0), rows);
  if (factor.dtype() != DType::float32) return take(factor, rows, 0);
  return astype(take(constant(graph_of(rows), shortest_matrix(factor)), rows, 0), DType::float32);
}

} // namespace

std::optional<BlockedRows> BlockedRows::of(const Tensor &matrix) {
  auto merged = match<ops::Reshape>(matrix);
  auto difference = merged ? match<ops::Subtract>(merged->x) : std::nullopt;
  auto split = difference ? match<ops::Reshape>(difference->x1) : std::nullopt;
  auto op = match<ops::Dequantize>(split ? split->x : matrix);
  if (!op || !has_blocked_rows(*op) || op->x.shape() != matrix.shape()) return std::nullopt;
  int64_t sub_blocks = blocks_per_float(op->scale);
  bool has_zero_points = op->zero_point && !is_one_number(op->zero_point);
  if (sub_blocks == 0 || (sub_blocks > 1 && has_zero_points)) return std::nullopt;
  if (!difference) return BlockedRows{*op, {}};

  const Shape blocks = op->scale.shape();
  Tensor minimum = difference->x2;
  if (op->zero_point || difference->x1.shape() != joined(blocks, Shape{op->block_size}) ||
      minimum.shape() != joined(blocks, Shape{1}))
    return std::nullopt;
  if (auto expanded = match<ops::Reshape>(minimum); expanded && expanded->x.shape() == blocks)
    minimum = expanded->x;
  if (blocks_per_float(minimum) != sub_blocks) return std::nullopt;
  return BlockedRows{*op, minimum};
}

Tensor BlockedRows::transposed_load() const {
  Graph graph = graph_of(values.x);
  std::optional<IndexedLevels> indexed = levels_of(values);
  Tensor codes = transpose(indexed ? constant(graph, indexed->indices) : values.x, {1, 0});
  Tensor scale = factor_load(values.scale), zero_point = zero_point_load(values.zero_point);
  Tensor table =
      indexed ? constant(graph, indexed->levels.reshaped({1, indexed->levels.size()})) : Tensor();
  int64_t bits = narrow_value_bits(constant_value(values.x),
                                   values.block_size * blocks_per_float(values.scale));
  Tensor load = dequantize_load(codes, scale, zero_point, table, DType::float32, false, 0, bits);
  return minimum ? dequantize_load(load, {}, factor_load(minimum)) : load;
}

Tensor BlockedRows::rows_at(const Tensor &rows) const {
  Graph graph = graph_of(rows);
  std::optional<IndexedLevels> indexed = levels_of(values);
  Tensor codes = take(indexed ? constant(graph, indexed->indices) : values.x, rows, 0);
  if (indexed) {
    Tensor indices = astype(codes, DType::int32);
    codes = take(constant(graph, indexed->levels), indices, 0);
  }
  Tensor products = dequantized_rows(values, codes, rows);
  if (!minimum) return products;
  Tensor blocks = reshape(products, {rows.dim(0), values.scale.dim(1), values.block_size});
  return reshape(blocks - expand_dims(factor_rows(minimum, rows), 2), products.shape());
}

NestedLoad::NestedLoad(const ops::DequantizeLoad &load)
    : DequantizeLoad(match<DequantizeLoad>(load.x).value_or(load)) {
  if (!x.is(load.x)) minimum = load.zero_point;
  auto unnest = [](Tensor &factor) {
    auto inner = factor ? match<DequantizeLoad>(factor) : std::nullopt;
    if (inner) factor = inner->scale;
    return inner;
  };
  sub_scales = unnest(scale);
  sub_minimums = unnest(minimum);
}

} // namespace sartor
