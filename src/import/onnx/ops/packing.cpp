// Quantised values that are packed into words, and blocks of quantised weights.
#include "import/onnx/rules.h"

#include "import/common/gguf.h"
#include "support/integer.h"

#include <bit>

namespace sartor::onnx {
namespace {

/// Each group of `size` values forms the digits of one number of `bits` bits.
struct Grouping {
  explicit Grouping(Node &n) {
    if (n.has("bits") ? n.has("radix") || n.has("group_size") : !n.has("radix"))
      fail("expected either bits, or radix and group_size, got ",
           n.has("bits") ? "both" : "neither");
    radix = n.has("bits") ? int64_t{1} << within(n, "bits", 1, 8) : within(n, "radix", 2, 256);
    size = n.has("bits") ? 1 : within(n, "group_size", 1, 62);
    int64_t power = 1;
    for (int64_t i = 0; i < size; ++i) {
      powers.push_back(power);
      if (__builtin_mul_overflow(power, radix, &power))
        fail("radix to the power group_size must be below 2^63, got ", radix, "^", size);
    }
    bits = std::bit_width(static_cast<uint64_t>(power - 1));
  }

  static int64_t within(Node &n, std::string_view name, int64_t lowest, int64_t highest) {
    auto value = n.attribute<int64_t>(name);
    if (value < lowest || value > highest)
      fail(name, " must be from ", lowest, " to ", highest, ", got ", value);
    return value;
  }

  Dim groups(const Dim &codes) const { return ceil_divide(codes, size); }
  Dim words(const Dim &codes, int64_t word_bits) const {
    return ceil_divide(groups(codes) * bits, word_bits);
  }

  int64_t radix = 0, size = 0, bits = 0;
  Ints powers;
};

int64_t word_bits_of(DType dtype) {
  if (dtype != DType::uint8 && dtype != DType::uint32)
    fail("the words must be uint8 or uint32, got ", dtype);
  return dtype_bits(dtype);
}

/// Swaps `axis` with the last, and so undoes itself.
Tensor swapped_last(const Tensor &x, int64_t axis) {
  Ints order = axis_range(0, x.rank());
  int64_t other = normalize_axis(axis, x.rank());
  std::swap(order[other], order.back());
  return transpose(x, order);
}

Shape with_last(const Tensor &x, const Shape &last) {
  return joined(sublist(x.shape(), 0, x.rank() - 1), last);
}

Tensor with_zeros_after(const Tensor &x, const Dim &count) {
  Shape none(x.rank() - 1, 0);
  return pad_ends(x, 0, joined(none, Shape{0}), joined(none, Shape{count}));
}

/// Reads each row of int64 as a bit stream with `from_bits` per element, and extracts `count`
/// numbers of `to_bits` from it.
Tensor recut(const Tensor &x, int64_t from_bits, int64_t to_bits, const Dim &count) {
  int64_t overlapping = ceil_divide(to_bits - 1, from_bits) + 1;
  Tensor start = expand_dims(iota(graph_of(x), count) * to_bits, 1);
  Tensor first = truncate_divide(start, from_bits);
  Tensor sources = first + iota(graph_of(x), overlapping);
  Tensor offset = sources * from_bits - start;
  Tensor pieces = take(with_zeros_after(x, overlapping), sources, -1);
  pieces = right_shift(pieces, maximum(-offset, 0));
  pieces = left_shift(pieces, maximum(offset, 0));
  return sum(bitwise_and(pieces, INT64_MAX >> (63 - to_bits)), -1);
}

Results packed(Node &n) {
  Grouping grouping(n);
  DType word = element_type(n.integer("output_type", static_cast<int64_t>(DType::uint8)));
  int64_t word_bits = word_bits_of(word);
  if (n.input(0).dtype() != DType::uint8) fail("the codes must be uint8, got ", n.input(0).type());
  int64_t axis = n.integer("axis", -1);
  Tensor codes = astype(swapped_last(n.input(0), axis), DType::int64);
  const Dim &count = codes.dim(-1);
  Dim groups = grouping.groups(count);
  Tensor digits = reshape(with_zeros_after(codes, groups * grouping.size - count),
                          with_last(codes, {groups, grouping.size}));
  Tensor numbers = sum(digits * Array::from(grouping.powers), -1);
  Tensor words = recut(numbers, grouping.bits, word_bits, grouping.words(count, word_bits));
  return swapped_last(astype(words, word), axis);
}

Results unpacked(Node &n) {
  Grouping grouping(n);
  int64_t word_bits = word_bits_of(n.input(0).dtype());
  int64_t axis = n.integer("axis", -1);
  Tensor words = astype(swapped_last(n.input(0), axis), DType::int64);
  if (n.input(1).rank() != 0) fail("count must be a scalar, got ", n.input(1).type());
  Dim count = n.sizes(1)[0];
  n.require({Relation::at_most, 0, count, "count must be {} or more, got {}"});
  n.require({Relation::equal, grouping.words(count, word_bits), words.dim(-1),
             "expected {} words for the count, got {}"});
  Dim groups = grouping.groups(count);
  Tensor codes = recut(words, word_bits, grouping.bits, groups);
  if (grouping.size > 1) {
    Tensor digits = truncate_divide(expand_dims(codes, -1), Array::from(grouping.powers));
    codes = reshape(fmod(digits, grouping.radix), with_last(words, {groups * grouping.size}));
    Shape none(codes.rank() - 1, 0);
    codes = crop(codes, joined(none, Shape{0}), joined(none, Shape{codes.dim(-1) - count}));
  }
  return swapped_last(astype(codes, DType::uint8), axis);
}

Results dequantized_blocks(Node &n) {
  DType dtype = element_type(n.integer("output_dtype", static_cast<int64_t>(DType::float32)));
  if (!is_float(dtype) || is_storage(dtype))
    fail("output_dtype must be a float type of 16 bits or more, got ", dtype);
  auto format = n.attribute<std::string>("format");
  auto shape = n.attribute<Ints>("shape");
  bool is_weight = match<ops::Constant>(n.input(0)) && shape.size() == 2;
  GgufScales scales = is_weight ? GgufScales::nested : GgufScales::flat;
  return astype(decode_gguf(n.input(0), format, shape, scales), dtype);
}

} // namespace

std::vector<Rule> packing_rules() {
  return {
      {"DequantizePacked", 29, dequantized_blocks},
      {"Pack", 29, packed},
      {"Unpack", 29, unpacked},
  };
}

} // namespace sartor::onnx
