// Compressed weights become ops on constants, in the types that the model declares, so a float16
// weight is rounded as Core ML rounds it. `compile` folds these ops.
#include "import/coreml/rules.h"

#include "support/dtype/bit_stream.h"
#include "support/dtype/element.h"

#include <bit>
#include <numeric>

namespace sartor::coreml {
namespace {

/// The scale and the zero point as scalars, or as vectors of one length.
std::pair<Tensor, Tensor> parameters_along(const Tensor &scale, const Tensor &zero_point) {
  auto flat = [](const Tensor &x) {
    return reshape(x, element_count(x.shape()) == 1 ? Shape{} : Shape{-1});
  };
  Tensor scales = flat(scale);
  if (!zero_point) return {scales, {}};
  Tensor points = flat(zero_point);
  return {points.rank() > scales.rank() ? broadcast_to(scales, points.shape()) : scales, points};
}

Results quantized(Call &n) {
  Tensor x = n.input("input"), given_scale = n.input("scale");
  auto [scale, zero_point] = parameters_along(given_scale, n.optional_input("zero_point"));
  DType dtype = element_type(n.text("output_dtype")).dtype;
  if (!zero_point) zero_point = constant(n.graph, scalar_array(dtype, 0));
  return quantize(x, scale, zero_point, dtype, n.integer("axis", -1));
}

Results dequantized(Call &n) {
  Tensor x = n.input("input"), given_scale = n.input("scale");
  auto [scale, zero_point] = parameters_along(given_scale, n.optional_input("zero_point"));
  return dequantize(x, scale, zero_point, n.integer("axis", -1));
}

Results affine_weights(Call &n) {
  Tensor codes = n.stored("quantized_data"), given_scale = n.stored("scale");
  auto [scale, zero_point] = parameters_along(given_scale, n.stored("zero_point"));
  return dequantize(codes, scale, zero_point, n.integer("axis", 0));
}

/// Two shapes that split each axis of `x` in two: (blocks, block size), and (blocks, 1).
std::pair<Shape, Shape> block_shapes(const Tensor &x, const Shape &blocks) {
  expect_length("the shape of the blocks", blocks, x.rank());
  Shape whole, outer;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (blocks[axis] == 0 || x.dim(axis) % blocks[axis] != 0)
      fail("expected a number of blocks that divides each axis of ", x.type(), ", got ", blocks);
    whole = joined(whole, Shape{blocks[axis], x.dim(axis) / blocks[axis]});
    outer = joined(outer, Shape{blocks[axis], 1});
  }
  return {whole, outer};
}

Tensor from_blocks(Call &n, const Tensor &codes) {
  Tensor scale = n.stored("scale"), offset = n.has("offset") ? n.stored("offset") : Tensor();
  auto [whole, outer] = block_shapes(codes, scale.shape());
  if (offset) offset = ensure_shape(offset, scale.shape());
  Ints divided, blocked;
  for (int64_t axis = 0; axis < codes.rank(); ++axis) {
    if (scale.dim(axis) != 1) divided.push_back(axis);
    if (scale.dim(axis) != codes.dim(axis)) blocked.push_back(axis);
  }
  // Where possible this stays a single `dequantize`, which exporters and back ends recognise.
  bool are_codes = is_integer(codes.dtype()) || is_storage(codes.dtype());
  if (are_codes && (divided.empty() || (divided.size() == 1 && !contains(blocked, divided[0])))) {
    auto [scales, zero_points] = parameters_along(scale, offset);
    return dequantize(codes, scales, zero_points, divided.empty() ? 0 : divided[0]);
  }
  if (are_codes && blocked.size() == 1)
    return dequantize(codes, scale, offset, blocked[0], whole[2 * blocked[0] + 1].value());
  DType working = working_type(scale.dtype());
  Tensor steps = reshape(astype(codes, working), whole);
  if (offset) steps = steps - reshape(astype(offset, working), outer);
  return astype(reshape(steps * reshape(astype(scale, working), outer), codes.shape()),
                scale.dtype());
}

Results blockwise_weights(Call &n) { return from_blocks(n, n.stored("data")); }

/// The table is [blocks..., entries, vector], and a vector is spread along `vector_axis`.
Tensor from_palettes(Call &n, const Tensor &indices) {
  constexpr int64_t longest_vector = 1024;
  Tensor table = n.stored("lut");
  int64_t axis = n.integer("vector_axis", 0);
  if (table.rank() != indices.rank() + 2 || table.dim(-1).value() > longest_vector)
    fail("lut must have rank ", indices.rank() + 2, " and vectors of ", longest_vector,
         " elements at most, got ", table.type());
  Shape blocks = sublist(table.shape(), 0, indices.rank());
  auto [whole, outer] = block_shapes(indices, blocks);
  Tensor rows = astype(indices, DType::int32);
  if (Dim count = element_count(blocks); count != 1) {
    Ints first_rows = axis_range(0, count.value());
    for (int64_t &row : first_rows) row *= table.dim(-2).value();
    Array starts = converted(Array::from(first_rows, evaluate(outer, {})), DType::int32);
    rows = reshape(reshape(rows, whole) + starts, indices.shape());
  }
  Tensors parts = split(table, table.dim(-1).value(), -1);
  for (Tensor &part : parts) part = take(reshape(part, {-1}), rows, 0);
  return parts.size() == 1 ? parts[0] : interleave(parts, axis);
}

/// From bytes to one byte for each element of the op's `shape`.
Array unpacked_parameter(Call &n, Call::Name name, int bits) {
  Array bytes = n.constant(name);
  Ints shape = n.integers("shape");
  if (bytes.byte_size() != packed_size(shape, bits))
    fail(name, " must have ", packed_size(shape, bits), " bytes for the shape ", shape, ", got ",
         bytes.byte_size());
  return bits == 8 ? reinterpreted(bytes, DType::uint8).reshaped(shape)
                   : unpacked(bytes, bits, DType::uint8, shape);
}

Results packed_palette_weights(Call &n) {
  Tensor table = reshape(n.stored("lut"), {-1});
  auto entries = static_cast<uint64_t>(table.dim(0).value());
  if (!std::has_single_bit(entries) || entries < 2 || entries > 256)
    fail("lut must have a power of two of entries, from 2 to 256, got ", entries);
  Array indices = unpacked_parameter(n, "indices", std::countr_zero(entries));
  return take(table, astype(constant(n.graph, indices), DType::int32), 0);
}

/// Scatters `values` to the positions where the mask is set, in row-major order, with zeros
/// elsewhere.
Array spread_by_mask(const Array &values, const Array &mask) {
  if (dtype_size(mask.dtype()) != 1) fail("the mask must hold bits, got ", type_of(mask));
  std::string_view bits = bytes_of(mask);
  if (int64_t count = mask.size() - std::ranges::count(bits, '\0'); count != values.size())
    fail("expected ", count, " values, one for each bit that the mask has set, got ",
         values.size());
  Array dense = Array::zeros(values.dtype(), mask.shape());
  int64_t size = dtype_size(values.dtype());
  const std::byte *next = values.bytes();
  for (size_t i = 0; i < bits.size(); ++i)
    if (bits[i] != 0) std::memcpy(dense.bytes() + i * size, std::exchange(next, next + size), size);
  return dense;
}

Tensor dense_from(Call &n, const Tensor &values, const Array &mask) {
  if (auto stored = match<ops::Constant>(values))
    return constant(n.graph, spread_by_mask(stored->value, mask));
  // The values come from another decompression op, so gather them by 1-based index; 0 gives zero.
  std::vector<int32_t> numbers(element_count(values.shape()).value());
  std::iota(numbers.begin(), numbers.end(), 1);
  Tensor padded = pad_ends(reshape(values, {-1}), scalar_like(values, 0), {1}, {0});
  return take(padded, spread_by_mask(Array::from(numbers), mask), 0);
}

Results packed_sparse_weights(Call &n) {
  Tensor values = n.stored("nonzero_data");
  return dense_from(n, values, unpacked_parameter(n, "mask", 1));
}

/// The mask, and the elements for which it is set. `unmasked` looks through these to `dense`, so
/// they are seldom computed.
Tensors as_sparse(const Tensor &dense, const Tensor &mask) {
  return {mask, compress(reshape(astype(mask, DType::boolean), {-1}), dense)};
}

Tensor unmasked(Call &n, Call::Name values_name, Call::Name mask_name) {
  Tensor values = n.stored(values_name), mask = n.stored(mask_name);
  auto sized = match<ops::EnsureShape>(values);
  auto picked = match<ops::Compress>(sized ? sized->x : values);
  auto flat = picked ? match<ops::Reshape>(picked->condition) : std::nullopt;
  auto flags = flat ? match<ops::Astype>(flat->x) : std::nullopt;
  if (!picked || !flat || !flags || !flags->x.is(mask))
    return dense_from(n, values, n.constant(mask_name));
  return where(flat->x, picked->x, scalar_like(picked->x, 0));
}

Results sparse_blockwise_weights(Call &n) {
  Tensor mask = n.stored("data_mask");
  return as_sparse(from_blocks(n, unmasked(n, "nonzero_data", "data_mask")), mask);
}

Results sparse_palette_weights(Call &n) {
  Tensor mask = n.stored("indices_mask");
  Tensor dense = from_palettes(n, unmasked(n, "indices_nonzero_data", "indices_mask"));
  if (int64_t vector = n.stored("lut").dim(-1).value(); vector != 1)
    mask = interleave(Tensors(vector, mask), n.integer("vector_axis", 0));
  return as_sparse(dense, mask);
}

Results sparse_weights(Call &n) { return unmasked(n, "nonzero_data", "mask"); }

} // namespace

std::vector<Rule> compression_rules() {
  return {
      {"constexpr_affine_dequantize", 16, affine_weights},
      {"constexpr_blockwise_shift_scale", 18, blockwise_weights},
      {"constexpr_cast", 16,
       [](Call &n) -> Results {
         return astype(n.stored("source_val"), element_type(n.text("output_dtype")).dtype);
       }},
      {"constexpr_lut_to_dense", 16, packed_palette_weights},
      {"constexpr_lut_to_dense", 18,
       [](Call &n) -> Results { return from_palettes(n, n.stored("indices")); }},
      {"constexpr_lut_to_sparse", 18, sparse_palette_weights},
      {"constexpr_sparse_blockwise_shift_scale", 18, sparse_blockwise_weights},
      {"constexpr_sparse_to_dense", 16, packed_sparse_weights},
      {"constexpr_sparse_to_dense", 18, sparse_weights},
      {"dequantize", 17, dequantized},
      {"quantize", 17, quantized},
  };
}

} // namespace sartor::coreml
