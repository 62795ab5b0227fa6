// ONNX Runtime's ops on packed weights, and those that stand for a float op between a
// DequantizeLinear and a QuantizeLinear. Its integer products are in quantize.cpp.
#include "import/onnx/rules.h"

#include "base/element.h"
#include "base/integer.h"
#include "graph/geometry.h"
#include "import/common/stored.h"

namespace sartor::onnx {
namespace {

/// The input at `first`, with the scale and the zero point after it.
Tensor dequantized_input(Node &n, size_t first) {
  return dequantize(n.input(first), n.input(first + 1), n.optional_input(first + 2));
}

/// By the scale at `first` and the zero point after it, in the type of `like`.
Tensor codes_of(Node &n, const Tensor &y, size_t first, const Tensor &like) {
  Tensor zero_point = n.optional_input(first + 1);
  return quantize(y, n.input(first), zero_point ? Operand(zero_point) : Operand(0), like.dtype());
}

template <Tensor (*op)(Node &, const Tensor &)>
Results on_one(Node &n) {
  return codes_of(n, op(n, dequantized_input(n, 0)), 3, n.input(0));
}

template <Tensor (*op)(const Operand &, const Operand &)>
Results on_two(Node &n) {
  Tensor a = dequantized_input(n, 0);
  return codes_of(n, op(a, dequantized_input(n, 3)), 6, n.input(0));
}

Tensor logistic(Node &, const Tensor &x) { return sigmoid(x); }
Tensor leaky(Node &n, const Tensor &x) { return leaky_relu(x, n.real("alpha", 0.01F)); }
Tensor averaged(Node &n, const Tensor &x) {
  return mean(x, n.attribute<Ints>("axes"), n.flag("keepdims", true));
}

Tensor pooled(Node &n, const Tensor &x) {
  if (!n.flag("channels_last")) return average_pool_of(n, x);
  return to_channels_last(average_pool_of(n, from_channels_last(x)));
}

Tensor pooled_whole(Node &n, const Tensor &x) {
  int64_t first = n.flag("channels_last") ? 1 : 2;
  return mean(x, axis_range(first, first + std::ssize(ImageShape::of(x).spatial)), true);
}

Tensor shares(Node &n, const Tensor &x) {
  int64_t axis = normalize_axis(n.integer("axis", -1), x.rank());
  if (n.attribute<int64_t>("opset") >= 13) return softmax(x, axis);
  return reshape(softmax(flatten_from(x, axis), -1), x.shape());
}

Results concatenated_codes(Node &n) {
  std::vector<Tensor> parts;
  for (size_t i = 2; i < std::max<size_t>(n.input_count(), 3); i += 3)
    parts.push_back(dequantized_input(n, i));
  return codes_of(n, concatenate(parts, n.attribute<int64_t>("axis")), 0, n.input(2));
}

Results chosen(Node &n) {
  Tensor a = dequantized_input(n, 1);
  return codes_of(n, where(n.input(0), a, dequantized_input(n, 4)), 7, n.input(1));
}

int bit_count(Node &n) {
  int64_t bits = n.integer("bits", 4);
  expect_choice("bits", to_text(bits), {"2", "4", "8"});
  return static_cast<int>(bits);
}

DType code_type_of(int bits) {
  return bits == 8 ? DType::uint8 : bits == 4 ? DType::uint4 : DType::uint2;
}

/// The first `count` codes along the last axis of some bytes, of which the lowest bits come first.
Tensor unpacked_codes(const Tensor &bytes, int bits, const Dim &count) {
  if (bytes.dtype() != DType::uint8 || bytes.rank() == 0)
    fail("expected packed uint8, got ", bytes.type());
  Shape shape = bytes.shape();
  shape.back() = shape.back() * (8 / bits);
  Tensor codes = bytes;
  auto reshaped = match<ops::Reshape>(bytes);
  if (auto stored = match<ops::Constant>(reshaped ? reshaped->x : bytes); stored && bits < 8) {
    codes = constant(graph_of(bytes), unpacked(bytes_of(stored->value), bits, code_type_of(bits),
                                               evaluate(shape, {})));
  } else if (bits < 8) {
    std::vector<Tensor> parts;
    for (int shift = 0; shift < 8; shift += bits)
      parts.push_back(bitwise_and(right_shift(bytes, shift), (1 << bits) - 1));
    codes = astype(reshape(stack(parts, -1), shape), code_type_of(bits));
  }
  add_check(graph_of(bytes),
            {Relation::at_most, count, shape.back(), "expected {} packed codes, got {}"});
  return count == shape.back() ? codes : slice(codes, {0}, {count}, {-1});
}

Tensor middle_code(const Graph &graph, int bits) {
  return constant(graph, scalar_array(code_type_of(bits), 1 << (bits - 1)));
}

Results matmul_with_blocks(Node &n) {
  // It allows less precision, which `quantize_activations` asks for.
  n.ignore("accuracy_level");
  expect_choice("weight_prepacked", to_text(n.integer("weight_prepacked", 0)), {"0"});
  auto depth = n.attribute<int64_t>("K"), columns = n.attribute<int64_t>("N"),
       block = n.attribute<int64_t>("block_size");
  int bits = bit_count(n);
  if (depth < 1 || columns < 1 || block < 1 || block % 8 != 0)
    fail("expected a K and an N of 1 or more, and a block_size that 8 divides, got ", depth, ", ",
         columns, " and ", block);
  Dim blocks = ceil_divide(Dim(depth), block);
  Tensor x = n.input(0), zero_point = n.optional_input(3);
  DType working = computed_type(x.dtype());
  Tensor codes =
      unpacked_codes(reshape(n.input(1), {columns, blocks * (block / 8 * bits)}), bits, depth);
  Tensor scale = reshape(astype(n.input(2), working), {columns, blocks});
  if (!zero_point)
    zero_point = middle_code(n.graph, bits);
  else if (is_float(zero_point.dtype()))
    zero_point = reshape(zero_point, scale.shape());
  else
    zero_point =
        unpacked_codes(reshape(zero_point, {columns, ceil_divide(blocks * bits, 8)}), bits, blocks);
  Tensor weights = transpose(dequantize(codes, scale, zero_point, 1, block));
  Tensor y = matmul(astype(x, working), weights);
  if (Tensor bias = n.optional_input(5)) y = reshape(y + astype(bias, working), y.shape());
  return astype(y, x.dtype());
}

Results gather_with_blocks(Node &n) {
  Tensor codes = n.input(0), scale = n.input(2), zero_point = n.optional_input(3);
  int bits = bit_count(n);
  int64_t axis = n.integer("quantize_axis", 1), block = n.integer("block_size", 128);
  if (codes.dtype() == DType::uint8) {
    codes = unpacked_codes(codes, bits, codes.dim(-1) * (8 / bits));
    zero_point =
        zero_point ? unpacked_codes(zero_point, bits, scale.dim(-1)) : middle_code(n.graph, bits);
  }
  Tensor table =
      dequantize(codes, astype(scale, computed_type(scale.dtype())), zero_point, axis, block);
  return astype(take(table, n.input(1), n.integer("gather_axis", 0)), scale.dtype());
}

} // namespace

std::vector<Rule> microsoft_quantized_rules() {
  return {
      {"com.microsoft.GatherBlockQuantized", 1, gather_with_blocks},
      {"com.microsoft.MatMulNBits", 1, matmul_with_blocks},
      {"com.microsoft.QLinearAdd", 1, on_two<add>},
      {"com.microsoft.QLinearAveragePool", 1, on_one<pooled>},
      {"com.microsoft.QLinearConcat", 1, concatenated_codes},
      {"com.microsoft.QLinearGlobalAveragePool", 1, on_one<pooled_whole>},
      {"com.microsoft.QLinearLeakyRelu", 1, on_one<leaky>},
      {"com.microsoft.QLinearMul", 1, on_two<multiply>},
      {"com.microsoft.QLinearReduceMean", 1, on_one<averaged>},
      {"com.microsoft.QLinearSigmoid", 1, on_one<logistic>},
      {"com.microsoft.QLinearSoftmax", 1, on_one<shares>},
      {"com.microsoft.QLinearWhere", 1, chosen},
  };
}

} // namespace sartor::onnx
