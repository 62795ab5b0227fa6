// Keeps large weights in the model's quantised, palettised or 16-bit form. The kernels that read
// them expand them to float32, through a `dequantize_load`.
#include "passes/quantized/quantized.h"

#include "graph/rules.h"
#include "passes/canonicalize/constants.h"
#include "passes/fusion/roles.h"
#include "passes/quantized/stored_weights.h"
#include "reference/interpreter.h"
#include "support/integer.h"

namespace sartor {
namespace {

// Smaller weights fit in the cache as floats.
constexpr int64_t min_compressed_elements = 1 << 16;
constexpr int max_index_ops = 8;

bool is_large(const Tensor &x) {
  Dim count = element_count(x.shape());
  return count.is_constant() && count.value() >= min_compressed_elements;
}

bool has_constant_operands(const ops::Dequantize &op) {
  return is_constant(op.x) && is_constant(op.scale) &&
         (!op.zero_point || is_constant(op.zero_point));
}

/// Converts to float16 if that is lossless.
Array shortest(const Array &floats) {
  Array halves = converted(floats, DType::float16);
  return bytes_of(converted(halves, DType::float32)) == bytes_of(floats) ? halves : floats;
}

Tensor load_quantized(const Node &contraction, const StoredWeights &weights,
                      const ops::Dequantize &op) {
  int64_t block = has_constant_operands(op) ? weights.block_rows(op) : 0;
  if (block == 0 || block % compressed_rows != 0 || !is_integer(op.x.dtype()) ||
      dtype_bits(op.x.dtype()) > 8 || op.scale.dtype() != DType::float32)
    return {};
  Tensor quantized = as_weight_matrix(contraction, weights.applied_to(op.x)), zero_point;
  if (!ConstantMatrix::of(quantized)) return {};
  auto parameter = [&](const Array &values) {
    return constant(contraction.graph(), shortest(converted(values, DType::float32)));
  };
  if (op.zero_point)
    zero_point = parameter(element_count(op.zero_point.shape()) == 1
                               ? constant_value(op.zero_point).reshaped({})
                               : weights.by_blocks(op, op.zero_point));
  return dequantize_load(quantized, parameter(weights.by_blocks(op, op.scale)), zero_point, {},
                         DType::float32, weights.is_float16);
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
  return evaluate_primitive(*node, operands);
}

/// Palettised weights. Each group of columns gets the range of the table that it indexes. `scale`
/// is optional.
Tensor load_palette(const Node &contraction, const StoredWeights &weights, const ops::Take &op,
                    const Tensor &scale = {}) {
  constexpr int64_t few_entries = 16, max_entries = 256;
  std::optional<Array> picks =
      op.x.rank() == 1 && is_constant(op.x) ? evaluated(op.indices) : std::nullopt;
  if (!picks || picks->dtype() != DType::int32) return {};
  const MatrixLayout &layout = weights.layout;
  auto pick = [&](int64_t row, int64_t column) {
    return get_element<int64_t>(*picks, layout.offset(row, column));
  };
  int64_t groups = ceil_divide(layout.columns, table_columns), size = op.x.dim(0).value(), span = 0;
  Ints lowest(groups, size);
  Array quantized = Array::empty(
      DType::uint8,
      evaluate(permute(contraction.operands()[1].shape(), matrix_order(contraction)), {}));
  for (int64_t group = 0; group < groups; ++group) {
    int64_t first = group * table_columns, end = std::min(first + table_columns, layout.columns),
            highest = 0;
    for (int64_t row = 0; row < layout.rows(); ++row)
      for (int64_t column = first; column < end; ++column) {
        lowest[group] = std::min(lowest[group], pick(row, column));
        highest = std::max(highest, pick(row, column));
      }
    span = std::max(span, highest + 1 - lowest[group]);
    if (lowest[group] < 0 || highest >= size || span > max_entries) return {};
    for (int64_t row = 0; row < layout.rows(); ++row)
      for (int64_t column = first; column < end; ++column)
        quantized.bytes()[row * layout.columns + column] =
            static_cast<std::byte>(pick(row, column) - lowest[group]);
  }
  Array values = constant_value(op.x);
  if (weights.is_float16) values = converted(values, DType::float16);
  Array table = Array::empty(DType::float32, {groups, std::max(span, few_entries)});
  for (int64_t i = 0, width = table.shape()[1]; i < table.size(); ++i)
    set_element(table, i,
                get_element<double>(values, std::min(lowest[i / width] + i % width, size - 1)));
  if (span <= few_entries) quantized = reinterpreted(quantized, DType::uint4);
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
  Array given = constant_value(op.x2);
  Array scales = Array::empty(DType::float32, {layout.rows() / block, layout.columns});
  for (int64_t i = 0; i < scales.size(); ++i) {
    int64_t element = layout.offset(i / layout.columns * block, i % layout.columns);
    set_element(scales, i, get_element<double>(given, element / block));
  }
  return load_palette(contraction, weights, *lookup,
                      constant(contraction.graph(), shortest(scales)));
}

Replacement with_compressed_weights(const Node &contraction, const QuantizedKernels &kernels) {
  Tensor given = contraction.operands()[1];
  if (given.dtype() != DType::float32 || !is_large(given) || !kernels.expands_weights(contraction))
    return {};
  std::optional<StoredWeights> weights = StoredWeights::of(contraction);
  if (!weights || weights->layout.rows() % compressed_rows != 0) return {};
  Tensor matrix;
  if (auto op = match<ops::Dequantize>(weights->source))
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
  return build(contraction.graph(), contraction.def(), args);
}

/// Whether `x` is computed elementwise from a constant that takes less memory.
bool is_expanded(const Tensor &x, int depth = 0) {
  if (auto op = match<ops::Dequantize>(x)) return has_constant_operands(*op);
  if (auto op = match<ops::Take>(x))
    return op->x.rank() == 1 && is_constant(op->x) && depth < max_index_ops &&
           is_expanded(op->indices, depth + 1);
  auto op = match<ops::Astype>(x);
  if (!op || depth == max_index_ops) return false;
  return is_constant(op->x) ? dtype_size(op->x.dtype()) < dtype_size(x.dtype())
                            : is_expanded(op->x, depth + 1);
}

/// Moves an embedding lookup ahead of the dequantisation, so that only the gathered rows are
/// expanded.
Tensor expanded_after(const ops::Take &op, const Shape &shape) {
  if (op.x.rank() != 2 || normalize_axis(op.axis, 2) != 0 || !is_large(op.x) || !is_expanded(op.x))
    return {};
  if (auto cast = match<ops::Astype>(op.x))
    return astype(take(cast->x, op.indices, 0), cast->dtype);
  if (auto table = match<ops::Take>(op.x))
    return take(table->x, take(table->indices, op.indices, 0), 0);
  auto source = match<ops::Dequantize>(op.x).value();
  bool is_single = element_count(source.scale.shape()) == 1;
  bool is_by_rows = !is_single && normalize_axis(source.axis, 2) == 0;
  if (is_by_rows && source.block_size > 0) return {};
  Tensor rows = reshape(op.indices, {element_count(op.indices.shape())});
  auto picked = [&](const Tensor &parameter) {
    bool has_rows =
        parameter && element_count(parameter.shape()) != 1 && (is_by_rows || source.block_size > 0);
    return has_rows ? take(parameter, rows, 0) : parameter;
  };
  std::array parts{take(source.x, rows, 0), picked(source.scale), picked(source.zero_point)};
  return reshape(dequantize(parts[0], parts[1], parts[2], source.axis, source.block_size), shape);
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
