// Every tensor in this file is a matrix with one row for each quantisation block.
#include "import/common/gguf.h"

#include "import/common/gguf_blocks.h"
#include "support/integer.h"

#include <bit>

namespace sartor {
namespace {

Tensor columns(const Tensor &x, int64_t first, int64_t count, int64_t step = 1) {
  return slice(x, {first}, {first + (count - 1) * step + 1}, {1}, {step});
}

Tensor as_rows(const Tensor &x) { return flatten_from(x, 1); }

Tensor in_groups(const Tensor &x, const Dim &groups) {
  return reshape(x, {x.dim(0), groups, x.dim(1) / groups});
}

Tensor numbers(const Tensor &like, const std::vector<int32_t> &values) {
  return constant(graph_of(like), Array::from(values));
}

Tensor bit_field(const Tensor &x, const Operand &first, int bits) {
  return bitwise_and(right_shift(x, first), (1 << bits) - 1);
}

Tensor stacked(const Tensor &low, int low_bits, const Tensor &high) {
  return bitwise_or(low, left_shift(high, low_bits));
}

/// Extracts `count` bit fields from each entry, lowest first. The result has field 0 of `run`
/// adjacent entries, then field 1 of those entries, and so on.
Tensor fields(const Tensor &x, int bits, int count, int64_t run = 1) {
  Tensor shifts = astype(iota(graph_of(x), count) * bits, x.dtype());
  Tensor runs = reshape(x, {x.dim(0), x.dim(1) / run, 1, run});
  return as_rows(bit_field(runs, expand_dims(shifts, 1), bits));
}

/// Applies each column of `few` to an equal share of the columns of `many`.
template <Tensor (*op)(const Operand &, const Operand &)>
Tensor by_shares(const Tensor &many, const Tensor &few) {
  Tensor shares = in_groups(astype(many, DType::float32), few.dim(1));
  return as_rows(op(shares, expand_dims(astype(few, DType::float32), 2)));
}
constexpr auto scaled = by_shares<multiply>;
constexpr auto shifted = by_shares<add>;

Tensor half_from_bits(const Tensor &bits) {
  return astype(bit_cast(astype(bits, DType::uint16), DType::float16), DType::float32);
}

/// A scale or a minimum for each equal share of a row.
struct ShareFactors {
  ShareFactors(Tensor floats = {}) : floats(std::move(floats)) {}
  /// Each is (its code - `zero_point`) times the row's one `scale`.
  ShareFactors(Tensor scale, const Tensor &codes, DType dtype, int zero_point = 0)
      : floats(std::move(scale)), codes(astype(codes, dtype)), zero_point(zero_point) {}

  Tensor flat() const {
    return codes ? scaled(astype(codes, DType::int32) - zero_point, floats) : floats;
  }

  Tensor floats, codes;
  int zero_point = 0;
};

/// A format's result: floats, or integers with scales. Those stay apart, so that kernels can take
/// them as compressed weights.
struct Decoded {
  Decoded(Tensor floats) : values(std::move(floats)) {}
  Decoded(const Tensor &codes, DType dtype, ShareFactors scales, ShareFactors minimums = {})
      : values(astype(codes, dtype)), scales(std::move(scales)), minimums(std::move(minimums)) {}

  Tensor values;
  /// `minimums` is optional, and is subtracted after the scales.
  ShareFactors scales, minimums;
  /// Subtracted from unsigned `values`. The compiler stores those in as few bits as they use.
  int zero_point = 0;
};

Decoded centred_at(int zero_point, const Tensor &codes, DType dtype, const ShareFactors &scales) {
  Decoded decoded(codes, dtype, scales);
  decoded.zero_point = zero_point;
  return decoded;
}

/// Reads little-endian fields by their offset in the block. Integers come as int32.
struct Blocks {
  Tensor data;

  Tensor bytes(int64_t offset, int64_t count, int64_t step = 1) const {
    return astype(columns(data, offset, count, step), DType::int32);
  }
  Tensor signed_bytes(int64_t offset, int64_t count) const {
    return bit_cast(columns(data, offset, count), DType::int8);
  }
  Tensor shorts(int64_t offset, int64_t count, int64_t step = 2) const {
    Tensor low = bytes(offset, count, step);
    return stacked(low, 8, bytes(offset + 1, count, step));
  }
  Tensor words(int64_t offset, int64_t count, int64_t step = 4) const {
    Tensor low = shorts(offset, count, step);
    return stacked(low, 16, shorts(offset + 2, count, step));
  }
  Tensor half(int64_t offset) const { return half_from_bits(shorts(offset, 1)); }
  /// `count` quantised values of `bits` bits each, in the layout of `fields`.
  Tensor codes(int64_t offset, int64_t count, int bits, int64_t run = 1) const {
    // The fields are stored before they are widened, so they take a byte each.
    Tensor values = fields(columns(data, offset, count * bits / 8), bits, 8 / bits, run);
    return astype(values, DType::int32);
  }
  /// Integers that `dtype` holds, whose scale is the float16 at `offset`.
  Decoded by_half(const Tensor &codes, DType dtype, int64_t offset = 0) const {
    return {codes, dtype, half(offset)};
  }
};

Tensor five_bit_codes(const Blocks &b, int64_t offset) {
  Tensor high = b.codes(offset, 32, 1);
  return stacked(b.codes(offset + 4, 32, 4, 16), 4, high);
}

Decoded q5_0(const Blocks &b) {
  Tensor codes = five_bit_codes(b, 2);
  return centred_at(16, codes, DType::uint8, b.half(0));
}

Decoded affine(const Blocks &b, const Tensor &codes, DType dtype) {
  return {codes, dtype, b.half(0), negative(b.half(2))};
}

Decoded q2_k(const Blocks &b) {
  Tensor both = b.bytes(0, 16);
  return {b.codes(16, 256, 2, 32),
          DType::uint2,
          {b.half(80), bit_field(both, 0, 4), DType::uint4},
          {b.half(82), bit_field(both, 4, 4), DType::uint4}};
}

Decoded q3_k(const Blocks &b) {
  Tensor high = b.codes(0, 256, 1, 32);
  Tensor codes = stacked(b.codes(32, 256, 2, 32), 2, high);
  Tensor low = b.codes(96, 16, 4, 8);
  return centred_at(4, codes, DType::uint4,
                    {b.half(108), stacked(low, 4, b.codes(104, 16, 2, 4)), DType::uint8, 32});
}

/// Q4_K and Q5_K keep eight 6-bit scales and as many minimums in twelve bytes. The last four of
/// each have their top bits above the first four.
Decoded with_six_bit_scales(const Blocks &b, const Tensor &codes, DType dtype) {
  auto unpack = [&](int64_t offset, int nibble) {
    Tensor first = b.bytes(offset, 4);
    Tensor low = bit_field(b.bytes(12, 4), nibble, 4);
    return concatenate({bit_field(first, 0, 6), stacked(low, 4, bit_field(first, 6, 2))}, 1);
  };
  return {codes,
          dtype,
          {b.half(0), unpack(4, 0), DType::uint8},
          {b.half(2), unpack(8, 4), DType::uint8}};
}

Decoded q5_k(const Blocks &b) {
  Tensor high = b.codes(16, 256, 1, 32);
  return with_six_bit_scales(b, stacked(b.codes(48, 256, 4, 32), 4, high), DType::uint8);
}

Decoded q6_k(const Blocks &b) {
  Tensor low = b.codes(0, 256, 4, 64);
  Tensor codes = stacked(low, 4, b.codes(128, 256, 2, 32));
  return centred_at(32, codes, DType::uint8, {b.half(208), b.signed_bytes(192, 16), DType::int8});
}

Decoded q8_k(const Blocks &b) {
  Tensor scale = bit_cast(b.words(0, 1), DType::float32);
  return {b.signed_bytes(4, 256), DType::int8, scale};
}

Tensor iq4_levels(const Tensor &codes) {
  return take(
      numbers(codes, {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}),
      codes, 0);
}

Decoded iq4_xs(const Blocks &b) {
  Tensor high = b.codes(2, 8, 2);
  ShareFactors scales{b.half(0), stacked(b.codes(4, 8, 4), 4, high), DType::uint8, 32};
  return {iq4_levels(b.codes(8, 256, 4, 16)), DType::int8, scales};
}

/// A byte is a fraction of 256, whose base-3 digits are the quantised values.
Decoded tq1_0(const Blocks &b) {
  auto digits = [&](int64_t offset, int64_t count, const std::vector<int32_t> &powers) {
    Tensor fractions = expand_dims(b.bytes(offset, count), 1);
    Tensor moved = bit_field(fractions * expand_dims(numbers(b.data, powers), 1), 0, 8);
    return as_rows(right_shift(moved * 3, 8));
  };
  Tensor codes = concatenate({digits(0, 32, {1, 3, 9, 27, 81}), digits(32, 16, {1, 3, 9, 27, 81}),
                              digits(48, 4, {1, 3, 9, 27})},
                             1);
  return b.by_half(codes - 1, DType::int2, 52);
}

/// Twice the values of float4_e2m1fn, so the scales are halved.
Tensor doubled_fp4(const Tensor &codes) {
  return take(numbers(codes, {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}), codes, 0);
}

Decoded mxfp4(const Blocks &b) {
  Tensor exponent = b.bytes(0, 1);
  Tensor scale =
      astype(bit_cast(columns(b.data, 0, 1), DType::float8_e8m0fnu), DType::float32) * 0.5;
  // The highest exponent is a number here, and not NaN.
  scale = where(equal(exponent, 255), 0x1p127, scale);
  return {doubled_fp4(b.codes(1, 32, 4, 16)), DType::int8, scale};
}

Decoded nvfp4(const Blocks &b) {
  Tensor code = columns(b.data, 0, 4);
  Tensor scale =
      astype(bit_cast(bitwise_and(code, 127), DType::float8_e4m3fn), DType::float32) * 0.5;
  // The scales are unsigned. Of the two NaN encodings, 127 counts as 0 and 255 as an ordinary
  // number.
  scale = where(equal(code, 127), 0, scale);
  scale = where(equal(code, 255), 240, scale);
  return {doubled_fp4(b.codes(4, 64, 4, 8)), DType::int8, scale};
}

Tensor vectors_at(const Tensor &indices, const Codebook &book) {
  int64_t bits = 16 / book.vector_length;
  std::vector<int32_t> elements;
  for (size_t at = 0; at < book.vectors.size(); at += 4) {
    int packed = std::stoi(std::string(book.vectors.substr(at, 4)), nullptr, 16);
    for (int64_t i = 0; i < book.vector_length; ++i)
      elements.push_back(book.levels[packed >> i * bits & ((1 << bits) - 1)]);
  }
  return as_rows(take(reshape(numbers(indices, elements), {-1, book.vector_length}), indices, 0));
}

/// Each entry of `signs` has a bit for each of eight elements, which negates it.
Tensor with_signs(const Tensor &values, const Tensor &signs) {
  return scaled(values, 1 - fields(signs, 1, 8) * 2);
}

/// Seven sign bits encode eight: the eighth makes the number of set bits even.
Tensor with_parity(const Tensor &signs) {
  std::vector<int32_t> completed(128);
  for (unsigned seven = 0; seven < 128; ++seven)
    completed[seven] = static_cast<int32_t>(seven) + std::popcount(seven) % 2 * 128;
  return take(numbers(signs, completed), signs, 0);
}

/// The vectors of `book`, each times d * (2 * its share of `scales` + 1) * `unit`.
Tensor scaled_vectors(const Blocks &b, const Tensor &indices, const Codebook &book,
                      const Tensor &scales, double unit) {
  Tensor factors = scaled(scales * 2 + 1, b.half(0)) * unit;
  return scaled(vectors_at(indices, book), factors);
}

/// Each word has four sets of seven signs, and a scale above them.
Tensor with_control_words(const Blocks &b, const Tensor &indices, const Codebook &book,
                          const Tensor &words, double unit) {
  Tensor values = scaled_vectors(b, indices, book, bit_field(words, 28, 4), unit);
  return with_signs(values, with_parity(fields(words, 7, 4)));
}

Tensor iq2_xxs(const Blocks &b) {
  Tensor indices = fields(b.words(2, 8, 8), 8, 4);
  return with_control_words(b, indices, iq2_xxs_codebook(), b.words(6, 8, 8), 0.125);
}

Tensor iq3_xxs(const Blocks &b) {
  Tensor indices = b.bytes(2, 64);
  return with_control_words(b, indices, iq3_xxs_codebook(), b.words(66, 8), 0.25);
}

Tensor iq2_xs(const Blocks &b) {
  Tensor entries = b.shorts(2, 32);
  Tensor indices = bit_field(entries, 0, 9);
  Tensor values = scaled_vectors(b, indices, iq2_xs_codebook(), b.codes(66, 16, 4), 0.125);
  return with_signs(values, with_parity(bit_field(entries, 9, 7)));
}

Tensor iq2_s(const Blocks &b) {
  Tensor low = b.bytes(2, 32);
  Tensor indices = stacked(low, 8, b.codes(66, 32, 2));
  Tensor values = scaled_vectors(b, indices, iq2_s_codebook(), b.codes(74, 16, 4), 0.125);
  return with_signs(values, b.bytes(34, 32));
}

Tensor iq3_s(const Blocks &b) {
  Tensor low = b.bytes(2, 64);
  Tensor indices = stacked(low, 8, b.codes(66, 64, 1));
  Tensor values = scaled_vectors(b, indices, iq3_s_codebook(), b.codes(106, 8, 4), 1);
  return with_signs(values, b.bytes(74, 32));
}

/// The IQ1 formats move each vector by an eighth, downwards where its flag is set.
Tensor iq1(const Tensor &indices, const Tensor &flags, const Tensor &scales, const Tensor &d) {
  Tensor offsets = 0.125 - astype(flags, DType::float32) * 0.25;
  Tensor values = shifted(vectors_at(indices, iq1_s_codebook()), offsets);
  return scaled(values, scaled(scales * 2 + 1, d));
}

Tensor iq1_s(const Blocks &b) {
  Tensor controls = b.shorts(34, 8);
  Tensor low = b.bytes(2, 32);
  std::array parts{stacked(low, 8, fields(controls, 3, 4)), bit_field(controls, 15, 1),
                   bit_field(controls, 12, 3), b.half(0)};
  return std::apply(iq1, parts);
}

Tensor iq1_m(const Blocks &b) {
  Tensor nibbles = b.codes(32, 32, 4);
  Tensor controls = b.shorts(48, 4);
  // The float16 scale is spread over the top nibbles of the four control words.
  Tensor pieces = bit_field(controls, 12, 4);
  Tensor d = half_from_bits(sum(left_shift(pieces, numbers(pieces, {0, 4, 8, 12})), 1, true));
  Tensor low = b.bytes(0, 32);
  std::array parts{stacked(low, 8, bit_field(nibbles, 0, 3)), bit_field(nibbles, 3, 1),
                   fields(controls, 3, 4), d};
  return std::apply(iq1, parts);
}

/// `shape`, with one entry on its last axis for each `run` of its own.
Shape in_runs_of(Shape shape, const Dim &run) {
  shape.back() = shape.back() / run;
  return shape;
}

/// Gives a tensor of `shape`, in which each of `scales` serves `run` of the `codes`.
Tensor dequantized_runs(const Tensor &codes, const Shape &shape, const Tensor &scales,
                        int zero_point, int64_t run) {
  Tensor zero;
  if (zero_point != 0) zero = constant(graph_of(codes), Array::scalar<uint8_t>(zero_point));
  return dequantize(reshape(codes, shape), scales, zero, -1, run);
}

Tensor nested_factors(const ShareFactors &factors, const Shape &shape) {
  if (!factors.codes) return reshape(factors.floats, shape);
  int64_t run = factors.codes.dim(1).value();
  return dequantized_runs(factors.codes, shape, reshape(factors.floats, in_runs_of(shape, run)),
                          factors.zero_point, run);
}

struct Format {
  std::string_view name;
  std::function<Decoded(const Blocks &)> decode;
};

/// `name` must be that of a `GgufBlock`.
const Format &find_format(std::string_view name) {
  using B = const Blocks &;
  static const Format formats[] = {
      {"gguf:q1_0", [](B b) { return b.by_half(b.codes(2, 128, 1) * 2 - 1, DType::int2); }},
      {"gguf:q2_0", [](B b) { return b.by_half(b.codes(2, 64, 2) - 1, DType::int4); }},
      {"gguf:q4_0", [](B b) { return b.by_half(b.codes(2, 32, 4, 16) - 8, DType::int4); }},
      {"gguf:q4_1", [](B b) { return affine(b, b.codes(4, 32, 4, 16), DType::uint4); }},
      {"gguf:q5_0", q5_0},
      {"gguf:q5_1", [](B b) { return affine(b, five_bit_codes(b, 4), DType::uint8); }},
      {"gguf:q8_0", [](B b) { return b.by_half(b.signed_bytes(2, 32), DType::int8); }},
      {"gguf:q8_1", [](B b) { return b.by_half(b.signed_bytes(4, 32), DType::int8); }},
      {"gguf:q2_k", q2_k},
      {"gguf:q3_k", q3_k},
      {"gguf:q4_k",
       [](B b) { return with_six_bit_scales(b, b.codes(16, 256, 4, 32), DType::uint4); }},
      {"gguf:q5_k", q5_k},
      {"gguf:q6_k", q6_k},
      {"gguf:q8_k", q8_k},
      {"gguf:iq1_s", iq1_s},
      {"gguf:iq1_m", iq1_m},
      {"gguf:iq2_xxs", iq2_xxs},
      {"gguf:iq2_xs", iq2_xs},
      {"gguf:iq2_s", iq2_s},
      {"gguf:iq3_xxs", iq3_xxs},
      {"gguf:iq3_s", iq3_s},
      {"gguf:iq4_nl",
       [](B b) { return b.by_half(iq4_levels(b.codes(2, 32, 4, 16)), DType::int8); }},
      {"gguf:iq4_xs", iq4_xs},
      {"gguf:tq1_0", tq1_0},
      {"gguf:tq2_0", [](B b) { return b.by_half(b.codes(0, 256, 2, 32) - 1, DType::int4, 64); }},
      {"gguf:mxfp4", mxfp4},
      {"gguf:nvfp4", nvfp4},
  };
  const Format *format = std::ranges::find(formats, name, &Format::name);
  if (format == std::end(formats)) fail("internal error: ", name, " has no decoder");
  return *format;
}

} // namespace

Tensor decode_gguf(const Tensor &bytes, const std::string &format, const Ints &shape,
                   GgufScales form) {
  const GgufBlock &block = gguf_block(format);
  if (bytes.dtype() != DType::uint8 || bytes.rank() != 1)
    fail("expected a vector of uint8, got ", bytes.type());
  Dim needed = gguf_size(format, shape), count = needed / block.bytes;
  if (bytes.dim(0).is_constant() && bytes.dim(0) != needed)
    fail("expected ", needed, " bytes for the shape ", shape, ", got ", bytes.dim(0));
  Decoded decoded = find_format(format).decode({reshape(bytes, {count, block.bytes})});
  const auto &[values, scales, minimums, zero_point] = decoded;
  bool is_nested = form == GgufScales::nested;
  if (minimums.floats && !is_nested) {
    Tensor products = scaled(values, scales.flat());
    return reshape(by_shares<subtract>(products, minimums.flat()), to_shape(shape));
  }
  if (!scales.floats) return reshape(values, to_shape(shape));
  int64_t share = block.elements / (scales.codes ? scales.codes : scales.floats).dim(1).value();
  Shape shares = in_runs_of(to_shape(shape), share);
  Tensor factors = is_nested ? nested_factors(scales, shares) : reshape(scales.flat(), shares);
  Tensor weights = dequantized_runs(values, to_shape(shape), factors, zero_point, share);
  if (!minimums.floats) return weights;
  Tensor grouped = reshape(weights, joined(shares, Shape{share}));
  return reshape(grouped - expand_dims(nested_factors(minimums, shares), -1), to_shape(shape));
}

} // namespace sartor
