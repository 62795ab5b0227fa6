// Matmuls and lookups whose weights are packed into 2, 4 or 8 bits, with a scale for each block.
#include "import/onnx/microsoft/rules.h"

#include "support/dtype/bit_stream.h"
#include "support/dtype/element.h"
#include "support/dtype/lazy_array.h"
#include "support/integer.h"

#include <numeric>

namespace sartor::onnx::microsoft {
namespace {

// The values of bitsandbytes' two 4-bit formats. FP4's top bit is the sign.
constexpr std::array<float, 8> fp4_magnitudes{0,        1.0F / 192, 2.0F / 3, 1,
                                              1.0F / 3, 0.5F,       1.0F / 6, 0.25F};
constexpr std::array<float, 16> nf4_values{-1,
                                           -0.6961928009986877F,
                                           -0.5250730514526367F,
                                           -0.39491748809814453F,
                                           -0.28444138169288635F,
                                           -0.18477343022823334F,
                                           -0.09105003625154495F,
                                           0,
                                           0.07958029955625534F,
                                           0.16093020141124725F,
                                           0.24611230194568634F,
                                           0.33791524171829224F,
                                           0.44070982933044434F,
                                           0.5626170039176941F,
                                           0.7229568362236023F,
                                           1};

void expect_bits(int64_t bits) { expect_choice("bits", to_text(bits), {"2", "4", "8"}); }

DType unsigned_type(int64_t bits) {
  expect_bits(bits);
  return bits == 8 ? DType::uint8 : bits == 4 ? DType::uint4 : DType::uint2;
}

/// The elements of a constant of any size, or of a reshaped one.
std::optional<Array> stored_elements(const Tensor &x) {
  auto reshaped = match<ops::Reshape>(x);
  auto stored = match<ops::Constant>(reshaped ? reshaped->x : x);
  return stored ? std::optional(stored->value) : std::nullopt;
}

/// The columns of a constant matrix of bytes, in the given order.
Array reordered_columns(const Array &matrix, int64_t rows, const Ints &order) {
  int64_t width = matrix.size() / rows, columns = std::ssize(order);
  auto write = [=](const std::vector<Array> &sources, int64_t first, int64_t count,
                   std::byte *target) {
    int64_t first_row = first / columns, end_row = ceil_divide(first + count, columns);
    with_elements(sources[0], first_row * width, (end_row - first_row) * width,
                  [&](const Array &chunk) {
                    const std::byte *row = chunk.bytes();
                    for (int64_t i = 0, column = first % columns; i < count; ++i) {
                      target[i] = row[order[column]];
                      if (++column == columns) column = 0, row += width;
                    }
                  });
  };
  return lazy_array(matrix.dtype(), {rows, columns},
                    {message("columns ", order, " of ", width), {matrix}, write});
}

/// The order of K in which constant group indices form consecutive blocks, if there is one.
std::optional<Ints> order_by_group(const Tensor &group_indices, int64_t depth, int64_t block) {
  std::optional<Array> stored = stored_elements(group_indices);
  if (!stored || stored->size() < depth) return std::nullopt;
  Ints groups = get_elements<int64_t>(*stored), order = axis_range(0, depth);
  std::ranges::stable_sort(order, {}, [&](int64_t k) { return groups[k]; });
  for (int64_t k = 0; k < depth; ++k)
    if (groups[order[k]] != k / block) return std::nullopt;
  return order;
}

/// [N, blocks], or a scalar.
Tensor block_zero_points(Node &n, int64_t bits, const Shape &shape) {
  Tensor given = n.optional_input(3);
  if (!given) return default_zero_point(n.graph, bits);
  if (is_float(given.dtype())) return reshape(given, shape);
  return unpack_bits(reshape(given, {shape[0], ceil_divide(shape[1] * bits, 8)}), bits, shape[1]);
}

/// Rounds each block of the last axis to a multiple of its largest magnitude over 127. A matmul of
/// this form and compressed weights takes int8 kernels; see
/// passes/quantized/compressed_weights.cpp.
Tensor rounded_by_blocks(const Tensor &x, int64_t block) {
  Tensor largest = max(abs(split_last_axis(x, {x.dim(-1) / block, block})), -1);
  Tensor scale = stop_gradient(maximum(largest / 127, std::numeric_limits<float>::min()));
  return fake_quantize(x, scale, constant(graph_of(x), Array::scalar<int8_t>(0)), DType::int8, -1,
                       block);
}

Results matmul_with_blocks(Node &n) {
  // The lower levels only permit 16-bit floats, which are no faster.
  constexpr int64_t int8_accuracy = 4, max_rounded_block = 32;
  bool rounds = n.integer("accuracy_level", 0) == int8_accuracy;
  expect_default(n, "weight_prepacked");
  int64_t depth = at_least(n, "K", 1), columns = at_least(n, "N", 1),
          block = at_least(n, "block_size", 1), bits = n.integer("bits", 4);
  expect_bits(bits);
  if (block % 8 != 0) fail("block_size must be a multiple of 8, got ", block);
  Dim blocks = ceil_divide(Dim(depth), block);
  Tensor x = wide(n.input(0)), groups = n.optional_input(4);
  n.require({Relation::equal, x.dim(-1), depth, "the last axis of A ({}) must equal K ({})"});
  Tensor quantized = unpack_bits(reshape(n.input(1), {columns, blocks * (block / 8 * bits)}), bits,
                                 blocks * block);
  Tensor scale = reshape(astype(n.input(2), x.dtype()), {columns, blocks});
  Tensor zero_point = block_zero_points(n, bits, scale.shape());

  std::optional<Array> stored = groups ? stored_elements(quantized) : std::nullopt;
  if (std::optional<Ints> order = stored ? order_by_group(groups, depth, block) : std::nullopt) {
    // Permuting K in both operands gives plain blocks, which stay compressed.
    quantized = constant(n.graph, reordered_columns(*stored, columns, *order));
    if (*order != axis_range(0, depth)) x = take(x, Array::from(*order), -1);
  } else if (groups) {
    groups = ensure_shape(columns_of(groups, 0, depth), {depth});
    scale = take(scale, groups, 1);
    if (zero_point.rank() > 0) zero_point = take(zero_point, groups, 1);
    block = 1;
  }
  if (quantized.dim(1) != depth) quantized = columns_of(quantized, 0, depth);
  if (rounds && bits >= 4 && block > 1 && depth % 8 == 0)
    x = rounded_by_blocks(x, std::gcd(std::gcd(block, depth), max_rounded_block));
  Tensor y = matmul(x, transpose(dequantize(quantized, scale, zero_point, 1, block)));
  if (Tensor bias = n.optional_input(5)) y = reshape(y + astype(bias, x.dtype()), y.shape());
  return astype(y, n.input(0).dtype());
}

/// `count` 4-bit values, of which each byte has the first in its high half.
Tensor high_nibbles_first(const Tensor &bytes, const Dim &count) {
  Dim pairs = ceil_divide(count, 2);
  Tensor nibbles = unpack_bits(reshape(bytes, {pairs, 1}), 4, 2);
  std::optional<Array> stored = stored_elements(nibbles);
  nibbles = stored ? constant(graph_of(bytes), reordered_columns(*stored, pairs.value(), {1, 0}))
                   : flip(nibbles, 1);
  return columns_of(reshape(nibbles, {2 * pairs}), 0, count);
}

Array bitsandbytes_table(int64_t quant_type) {
  expect_choice("quant_type", to_text(quant_type), {"0", "1"});
  std::vector<float> table(nf4_values.begin(), nf4_values.end());
  for (size_t i = 0; quant_type == 0 && i < table.size(); ++i)
    table[i] = i < 8 ? fp4_magnitudes[i] : -fp4_magnitudes[i - 8];
  return Array::from(table);
}

/// The blocks run through the flattened [N, K] weights.
Results matmul_with_table(Node &n) {
  n.ignore("training_mode"); // It only affects ONNX Runtime's use of memory.
  Dim depth = at_least(n, "K", 1), columns = at_least(n, "N", 1),
      block = at_least(n, "block_size", 1);
  Dim count = depth * columns, blocks = ceil_divide(count, block);
  Tensor quantized = high_nibbles_first(n.input(1), count);
  if (count != blocks * block)
    quantized = pad_ends(astype(quantized, DType::int32), 0, {0}, {blocks * block - count});
  // In this form the weights stay compressed; see passes/quantized/compressed_weights.cpp.
  Tensor table = constant(n.graph, bitsandbytes_table(n.attribute<int64_t>("quant_type")));
  Tensor values = take(table, astype(reshape(quantized, {blocks, block}), DType::int32), 0);
  values = values * reshape(astype(n.input(2), DType::float32), {blocks, 1});
  if (count != blocks * block) values = columns_of(flatten_from(values, 0), 0, count);
  Tensor weights = reshape(values, {columns, depth});
  if (n.flag("transB", true)) weights = transpose(weights);
  return astype(matmul(wide(n.input(0)), weights), n.input(0).dtype());
}

Results gather_with_blocks(Node &n) {
  Tensor quantized = n.input(0), scale = wide(n.input(2)), zero_point = n.optional_input(3);
  int64_t bits = n.integer("bits", 4), block = n.integer("block_size", 128);
  int64_t axis = normalize_axis(n.integer("quantize_axis", 1), quantized.rank());
  int64_t gather_axis = normalize_axis(n.integer("gather_axis", 0), quantized.rank());
  if (quantized.dtype() == DType::uint8) {
    expect_bits(bits);
    quantized = unpack_bits(quantized, bits, quantized.dim(-1) * (8 / bits));
    zero_point = zero_point ? unpack_bits(zero_point, bits, scale.dim(-1))
                            : default_zero_point(n.graph, bits);
  } else if (is_float(quantized.dtype())) {
    // 8 and 4-bit floats may have one block, and scales that broadcast along the other axes.
    if (block == 0) block = std::max<int64_t>(n.assume(quantized.dim(axis)), 1);
    Shape shape = quantized.shape();
    shape[axis] = ceil_divide(shape[axis], block);
    scale = broadcast_to(scale, shape);
  }
  Tensor table = dequantize(quantized, scale, zero_point, axis, block), indices = n.input(1);
  // An index out of range gives zeros.
  const Dim &size = table.dim(gather_axis);
  Tensor within = clip(indices, 0 - size, size - 1);
  Tensor is_valid = equal(indices, within), rows = take(table, within, gather_axis);
  is_valid = reshape(is_valid, joined(indices.shape(), Shape(table.rank() - gather_axis - 1, 1)));
  return astype(where(is_valid, rows, 0), n.input(2).dtype());
}

} // namespace

Tensor unpack_bits(const Tensor &bytes, int64_t bits, const Dim &count) {
  DType dtype = unsigned_type(bits);
  if (bytes.dtype() != DType::uint8 || bytes.rank() == 0)
    fail("expected packed uint8, got ", bytes.type());
  Shape shape = bytes.shape();
  shape.back() = shape.back() * (8 / bits);
  Tensor quantized = bytes;
  if (std::optional<Array> stored = stored_elements(bytes); stored && bits < 8) {
    quantized = constant(graph_of(bytes), sartor::unpacked(*stored, static_cast<int>(bits), dtype,
                                                           evaluate(shape, {})));
  } else if (bits < 8) {
    Tensors parts;
    for (int64_t shift = 0; shift < 8; shift += bits)
      parts.push_back(bitwise_and(right_shift(bytes, shift), (1 << bits) - 1));
    quantized = astype(reshape(stack(parts, -1), shape), dtype);
  }
  add_check(graph_of(bytes),
            {Relation::at_most, count, shape.back(), "expected {} packed codes, got {}"});
  return count == shape.back() ? quantized : columns_of(quantized, 0, count);
}

Tensor default_zero_point(const Graph &graph, int64_t bits) {
  DType dtype = unsigned_type(bits);
  return constant(graph, scalar_array(dtype, 1 << (bits - 1)));
}

std::vector<Rule> packed_weight_rules() {
  return {
      {"com.microsoft.GatherBlockQuantized", 1, gather_with_blocks},
      {"com.microsoft.MatMulBnb4", 1, matmul_with_table},
      {"com.microsoft.MatMulNBits", 1, matmul_with_blocks},
  };
}

} // namespace sartor::onnx::microsoft
