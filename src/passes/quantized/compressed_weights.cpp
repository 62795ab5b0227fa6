// Keeps large weights in the model's quantised, palettised or 16-bit form. The kernels that read
// them expand them to float32, through a `dequantize_load`.
#include "passes/quantized/quantized.h"

#include "graph/rules.h"
#include "passes/canonicalize/constants.h"
#include "passes/fusion/roles.h"
#include "passes/quantized/blocked_rows.h"
#include "passes/quantized/lazy_weights.h"
#include "passes/quantized/narrow_storage.h"
#include "passes/quantized/stored_weights.h"
#include "reference/interpreter.h"
#include "support/dtype/element.h"
#include "support/integer.h"

namespace sartor {
namespace {

constexpr int max_index_ops = 8;

bool is_large(const Tensor &x) {
  Dim count = element_count(x.shape());
  return count.is_constant() && count.value() >= min_compressed_elements;
}

bool has_constant_operands(const ops::Dequantize &op) {
  return is_constant(op.x) && is_constant(op.scale) &&
         (!op.zero_point || is_constant(op.zero_point));
}

Tensor load_quantized(const Node &contraction, const StoredWeights &weights,
                      const ops::Dequantize &op) {
  int64_t block = has_constant_operands(op) ? weights.block_rows(op) : 0;
  if (block == 0 || block % compressed_rows != 0 || !is_integer(op.x.dtype()) ||
      dtype_bits(op.x.dtype()) > 8 || op.scale.dtype() != DType::float32)
    return {};
  Tensor quantized = as_weight_matrix(contraction, weights.applied_to(op.x)), zero_point;
  std::optional<ConstantMatrix> matrix = ConstantMatrix::of(quantized);
  if (!matrix) return {};
  auto parameter = [&](const Tensor &given) {
    // `shortest` reads its operand, which for one of many experts is smaller after `by_blocks`.
    Array values = constant_value(given);
    return constant(contraction.graph(),
                    element_count(quantized.shape()) == element_count(op.x.shape())
                        ? weights.by_blocks(op, shortest(values))
                        : shortest(weights.by_blocks(op, values)));
  };
  if (op.zero_point)
    zero_point =
        element_count(op.zero_point.shape()) == 1
            ? constant(contraction.graph(), shortest(constant_value(op.zero_point)).reshaped({}))
            : parameter(op.zero_point);
  return dequantize_load(quantized, parameter(op.scale), zero_point, {}, DType::float32,
                         weights.is_float16, 0, narrow_value_bits(matrix->array, block));
}

/// The value of `x`, if it follows from constants by a few reshapes, casts, additions and
/// subtractions.
std::optional<Array> evaluated(const Tensor &x, int depth = 0) {
  if (is_constant(x)) return constant_value(x);
  std::optional<Node> node = producer_of(x);
  if (!node || depth == max_index_ops || !to_static(x.shape()) || node->def().traits.composite ||
      !(node->is<ops::Reshape>() || node->is<ops::Astype>() || node->is<ops::Add>() ||
        node->is<ops::Subtract>()))
    return std::nullopt;
  std::vector<Array> operands;
  for (const Tensor &operand : node->operands()) {
    std::optional<Array> value = evaluated(operand, depth + 1);
    if (!value) return std::nullopt;
    operands.push_back(*value);
  }
  if (node->is<ops::Astype>() && is_integer(x.dtype()) && is_integer(operands[0].dtype()))
    return lazy_conversion(operands[0], x.dtype());
  if (operands.size() == 2 && x.dtype() == DType::int32 &&
      to_shape(operands[0].shape()) == x.shape()) {
    StridedView view = StridedView::dense(to_shape(operands[1].shape())).broadcast(x.shape());
    return lazy_sum(operands[0], node->is<ops::Add>() ? 1 : -1, {operands[1], view}, x.dtype());
  }
  return evaluate_primitive(*node, operands);
}

/// Calls `visit` with each row, column and element of a matrix of int32.
template <typename Visit>
void for_each_pick(const Array &picks, const MatrixLayout &layout, const Visit &visit) {
  for_each_part(picks, layout, table_columns, [&](const MatrixPart &part) {
    for (int64_t first = part.first_column; first < part.end_column; first += table_columns)
      for (int64_t row = part.first_row; row < part.end_row; ++row)
        for (int64_t column = first; column < std::min(first + table_columns, part.end_column);
             ++column)
          visit(row, column, int64_t{part.stored<int32_t>(row, column)});
  });
}

/// The picks as a dense [K..., N] array, each less the `lowest` of its group of columns.
Array relative_picks(const Array &picks, const StoredWeights &weights, const Ints &lowest,
                     DType dtype, const Ints &shape) {
  const StridedView &view = weights.view;
  auto write = [view, lowest](const std::vector<Array> &sources, int64_t, int64_t,
                              std::byte *target) {
    MatrixLayout layout(view);
    for_each_pick(sources[0], layout, [&](int64_t row, int64_t column, int64_t pick) {
      target[row * layout.columns + column] =
          static_cast<std::byte>(pick - lowest[column / table_columns]);
    });
  };
  std::string name = message("relative picks ", view.shape, view.strides, view.offset, lowest);
  return lazy_array(dtype, shape, {name, {picks}, write, false});
}

/// Palettised weights. Each group of columns gets the range of the table that it indexes. `scale`
/// is optional.
Tensor load_palette(const Node &contraction, const StoredWeights &weights, const ops::Take &op,
                    const Tensor &scale = {}) {
  constexpr int64_t few_entries = 16, max_entries = 256;
  std::optional<Array> picks =
      op.x.rank() == 1 && is_constant(op.x) ? evaluated(op.indices) : std::nullopt;
  if (!picks || picks->dtype() != DType::int32) return {};
  int64_t groups = ceil_divide(weights.layout.columns, table_columns), size = op.x.dim(0).value();
  Ints lowest(groups, size), highest(groups, 0);
  for_each_pick(*picks, weights.layout, [&](int64_t, int64_t column, int64_t pick) {
    int64_t group = column / table_columns;
    lowest[group] = std::min(lowest[group], pick);
    highest[group] = std::max(highest[group], pick);
  });
  int64_t span = 0;
  for (int64_t group = 0; group < groups; ++group)
    span = std::max(span, highest[group] + 1 - lowest[group]);
  if (std::ranges::min(lowest) < 0 || std::ranges::max(highest) >= size || span > max_entries)
    return {};
  DType dtype = span <= 4 ? DType::uint2 : span <= few_entries ? DType::uint4 : DType::uint8;
  Array quantized =
      relative_picks(*picks, weights, lowest, dtype, evaluate(weights.view.shape, {}));
  Array values = constant_value(op.x);
  if (weights.is_float16) values = converted(values, DType::float16);
  Array table = Array::empty(DType::float32, {groups, std::max(span, few_entries)});
  for (int64_t i = 0, width = table.shape()[1]; i < table.size(); ++i)
    set_element(table, i,
                get_element<double>(values, std::min(lowest[i / width] + i % width, size - 1)));
  return dequantize_load(constant(contraction.graph(), quantized), scale, {},
                         constant(contraction.graph(), table), DType::float32);
}

/// Table entries times a scale for each block along K, as in NF4. The source's last axis is the
/// block.
Tensor load_scaled_palette(const Node &contraction, const StoredWeights &weights,
                           const ops::Multiply &op) {
  auto lookup = match<ops::Take>(op.x1);
  Shape blocks = weights.source.shape();
  if (!lookup || weights.is_float16 || op.x1.shape() != blocks || !is_constant(op.x2)) return {};
  int64_t block = std::exchange(blocks.back(), 1).value();
  const MatrixLayout &layout = weights.layout;
  if (op.x2.shape() != blocks || block % compressed_rows != 0 || layout.rows() % block != 0 ||
      layout.column_step % block != 0 || layout.row_starts != axis_range(0, layout.rows()))
    return {};
  Array scales = weights.by_blocks(shortest(constant_value(op.x2)), block, message("of ", block),
                                   [block](int64_t element) { return element / block; });
  return load_palette(contraction, weights, *lookup, constant(contraction.graph(), scales));
}

Tensor before_reshapes(Tensor x) {
  while (auto op = match<ops::Reshape>(x)) x = op->x;
  return x;
}

/// If `rounded` is a tensor rounded to int8 as the int8 kernels do it, by blocks of its last axis
/// with a scale of the block's largest magnitude over 127, returns that tensor. Otherwise null.
Tensor before_block_rounding(const Tensor &rounded) {
  auto op = match<ops::FakeQuantize>(rounded);
  if (!op || op->dtype != DType::int8 || op->axis != -1 || !is_constant(op->zero_point) ||
      element_count(op->zero_point.shape()) != 1 ||
      get_element<double>(constant_value(op->zero_point), 0) != 0)
    return {};
  auto floored = match<ops::Maximum>(before_reshapes(op->scale));
  auto step = floored ? match<ops::Divide>(before_reshapes(floored->x1)) : std::nullopt;
  auto largest = step ? match<ops::Reduce>(before_reshapes(step->x1)) : std::nullopt;
  auto magnitude = largest ? match<ops::Abs>(before_reshapes(largest->x)) : std::nullopt;
  if (!floored || !step || !largest || !magnitude) return {};
  bool matches = float_scalar(floored->x2) == std::numeric_limits<float>::min() &&
                 float_scalar(step->x2) == 127 && largest->kind == ReduceKind::max &&
                 largest->axes == Ints{largest->x.rank() - 1} &&
                 largest->x.dim(-1) == op->block_size &&
                 before_reshapes(magnitude->x).is(before_reshapes(op->x));
  return matches ? op->x : Tensor();
}

/// Where the model rounds a matmul's activations to int8, lets the kernel do that. One without int8
/// dot products skips the rounding.
void leave_rounding_to_kernel(OpArgs &args) {
  constexpr int64_t int8_sum_bits = 32;
  Tensor &data = args.operands[0][0], &weights = args.operands[1][0];
  Tensor unrounded = before_block_rounding(data);
  auto load = match<ops::DequantizeLoad>(weights);
  if (!unrounded || !load) return;
  data = unrounded;
  weights = dequantize_load(load->x, load->scale, load->zero_point, load->table, load->dtype,
                            load->as_float16, int8_sum_bits, load->value_bits);
}

Replacement with_compressed_weights(const Node &contraction, const QuantizedKernels &kernels) {
  Tensor given = contraction.operands()[1];
  if (given.dtype() != DType::float32 || !is_large(given) || !kernels.expands_weights(contraction))
    return {};
  std::optional<StoredWeights> weights = StoredWeights::of(contraction);
  if (!weights || weights->layout.rows() % compressed_rows != 0) return {};
  auto transposed =
      contraction.is<ops::BatchMatmul>() ? match<ops::Transpose>(given) : std::nullopt;
  Tensor matrix;
  if (auto blocks = transposed ? BlockedRows::of(transposed->x) : std::nullopt)
    matrix = blocks->transposed_load();
  else if (auto op = match<ops::Dequantize>(weights->source))
    matrix = load_quantized(contraction, *weights, *op);
  else if (auto lookup = match<ops::Take>(weights->source))
    matrix = load_palette(contraction, *weights, *lookup);
  else if (auto scaled = match<ops::Multiply>(weights->source))
    matrix = load_scaled_palette(contraction, *weights, *scaled);
  else if (match<ops::Constant>(weights->source) && is_half_float(weights->source.dtype()))
    matrix = dequantize_load(as_weight_matrix(contraction, weights->applied_to(weights->source)),
                             {}, {}, {}, DType::float32);
  if (!matrix) return {};
  OpArgs args = contraction.args();
  args.operands[1][0] = contraction.is<ops::Convolve>()
                            ? transpose(matrix, inverse_permutation(matrix_order(contraction)))
                            : matrix;
  leave_rounding_to_kernel(args);
  return build(contraction.graph(), contraction.def(), args);
}

/// A matrix of indices into grouped palettes: `codes`, plus the start of the palette of each block.
struct GroupedIndices {
  static std::optional<GroupedIndices> of(const Tensor &x) {
    auto merged = match<ops::Reshape>(x);
    auto sum = merged ? match<ops::Add>(merged->x) : std::nullopt;
    auto split = sum ? match<ops::Reshape>(sum->x1) : std::nullopt;
    if (!sum || !split || x.rank() != 2 || split->x.shape() != x.shape() || sum->x1.rank() != 4 ||
        !is_constant(sum->x2))
      return std::nullopt;
    Shape blocks = sum->x1.shape();
    if (blocks[0] * blocks[1] != x.dim(0) || sum->x2.shape() != Shape{blocks[0], 1, blocks[2], 1})
      return std::nullopt;
    return GroupedIndices{split->x, sum->x2, blocks};
  }

  Tensor rows_at(const Tensor &indices) const {
    Shape outer{blocks[0], blocks[1], blocks[2], 1};
    Array by_rows = ConstantView::of(broadcast_to(starts, outer)).value().dense();
    Tensor table =
        constant(graph_of(codes), by_rows.reshaped(evaluate({codes.dim(0), blocks[2], 1}, {})));
    Tensor rows = reshape(take(codes, indices, 0), joined(indices.shape(), sublist(blocks, 2, 4)));
    return reshape(rows + take(table, indices, 0), joined(indices.shape(), Shape{codes.dim(1)}));
  }

  Tensor codes, starts;
  /// Each axis of the matrix as a number of blocks and their size.
  Shape blocks;
};

/// Whether `x` is computed elementwise from a constant that takes less memory.
bool is_expanded(const Tensor &x, int depth = 0) {
  if (auto op = match<ops::Dequantize>(x)) return has_constant_operands(*op);
  if (auto op = match<ops::Take>(x))
    return op->x.rank() == 1 && is_constant(op->x) && depth < max_index_ops &&
           is_expanded(op->indices, depth + 1);
  if (std::optional<GroupedIndices> grouped = GroupedIndices::of(x))
    return depth < max_index_ops && is_expanded(grouped->codes, depth + 1);
  auto op = match<ops::Astype>(x);
  if (!op || depth == max_index_ops) return false;
  return is_constant(op->x) ? dtype_size(op->x.dtype()) < dtype_size(x.dtype())
                            : is_expanded(op->x, depth + 1);
}

/// Moves an embedding lookup ahead of the dequantisation, so that only the gathered rows are
/// expanded.
Tensor expanded_after(const ops::Take &op, const Shape &shape) {
  if (op.x.rank() != 2 || normalize_axis(op.axis, 2) != 0 || !is_large(op.x)) return {};
  if (std::optional<BlockedRows> blocks = BlockedRows::of(op.x))
    return reshape(blocks->rows_at(reshape(op.indices, {element_count(op.indices.shape())})),
                   shape);
  if (!is_expanded(op.x)) return {};
  if (auto cast = match<ops::Astype>(op.x))
    return astype(take(cast->x, op.indices, 0), cast->dtype);
  if (auto table = match<ops::Take>(op.x))
    return take(table->x, take(table->indices, op.indices, 0), 0);
  if (std::optional<GroupedIndices> grouped = GroupedIndices::of(op.x))
    return grouped->rows_at(op.indices);
  auto source = match<ops::Dequantize>(op.x).value();
  bool is_single = element_count(source.scale.shape()) == 1;
  bool is_by_rows = !is_single && normalize_axis(source.axis, 2) == 0;
  Tensor rows = reshape(op.indices, {element_count(op.indices.shape())}), own_rows = rows;
  int64_t block = source.block_size;
  if (is_by_rows && block > 0) {
    Ints blocks = axis_range(0, op.x.dim(0).value());
    for (int64_t &row : blocks) row /= block;
    own_rows = take(constant(graph_of(rows), Array::from(blocks)), rows, 0);
    block = 1;
  }
  auto picked = [&](const Tensor &parameter) {
    if (!parameter || element_count(parameter.shape()) == 1 || (!is_by_rows && block == 0))
      return parameter;
    if (parameter.dtype() != DType::float32) return take(parameter, own_rows, 0);
    Tensor stored = constant(graph_of(rows), shortest(constant_value(parameter)));
    return astype(take(stored, own_rows, 0), DType::float32);
  };
  std::array parts{take(source.x, rows, 0), picked(source.scale), picked(source.zero_point)};
  return reshape(dequantize(parts[0], parts[1], parts[2], source.axis, block), shape);
}

} // namespace

void keep_weights_compressed(const Graph &graph, const QuantizedKernels &kernels) {
  rewrite(graph, [&](const Node &node) -> Replacement {
    if (is_contraction(node)) return with_compressed_weights(node, kernels);
    auto op = node.as<ops::Take>();
    Tensor rows = op ? expanded_after(*op, node.result().shape()) : Tensor();
    return rows ? Replacement(rows) : Replacement();
  });
}

} // namespace sartor
