#include "quantize/weights.h"

#include "base/element.h"
#include "base/integer.h"
#include "graph/rules.h"

namespace sartor::quantizer {
namespace {

constexpr int64_t int4_block = 32;

/// Calls `visit` with the number of each element and that of its scale.
void for_each_element(const Ints &shape, int64_t axis, int64_t block, const auto &visit) {
  int64_t length = shape[axis], inner = row_major_strides(shape)[axis];
  for (int64_t outer = 0, count = element_count(sublist(shape, 0, axis)), i = 0; outer < count;
       ++outer)
    for (int64_t along = 0; along < length; ++along) {
      int64_t first =
          block == 0 ? along : (outer * ceil_divide(length, block) + along / block) * inner;
      for (int64_t k = 0; k < inner; ++k) visit(i++, block == 0 ? first : first + k);
    }
}

/// `scale_for` takes the number of a scale, and the element that is farthest from 0 among its own.
WeightCodes rounded(const Array &weights, DType dtype, int64_t axis, int64_t block,
                    const std::function<float(int64_t, float)> &scale_for) {
  Array floats =
      weights.dtype() == DType::float32 ? weights.copy() : converted(weights, DType::float32);
  std::span<const float> values = floats.values<float>();
  Ints shape = block == 0 ? Ints{weights.shape()[axis]} : weights.shape();
  if (block > 0) shape[axis] = ceil_divide(shape[axis], block);
  WeightCodes result{Array::empty(dtype, weights.shape()), Array::zeros(DType::float32, shape),
                     axis, block};
  std::span<float> scales = result.scales.values<float>();
  for_each_element(weights.shape(), axis, block, [&](int64_t i, int64_t own) {
    if (!std::isfinite(values[i])) fail("expected finite weights to quantise, got ", values[i]);
    if (std::abs(values[i]) > std::abs(scales[own])) scales[own] = values[i];
  });
  for (int64_t i = 0; i < std::ssize(scales); ++i) {
    float scale = scale_for(i, scales[i]);
    scales[i] = std::isnormal(scale) ? scale : 1;
  }
  auto [lowest, highest] = value_range(dtype);
  std::byte *codes = result.codes.bytes();
  int mask = (1 << dtype_bits(dtype)) - 1;
  for_each_element(
      weights.shape(), axis, block, [&, low = lowest, high = highest](int64_t i, int64_t own) {
        double code = std::clamp<double>(std::rint(values[i] / scales[own]), low, high),
               error = code * scales[own] - values[i];
        codes[i] = static_cast<std::byte>(static_cast<int>(code) & mask);
        result.squares += double{values[i]} * values[i];
        result.squared_errors += error * error;
      });
  return result;
}

} // namespace

int64_t WeightCodes::bytes() const {
  return ceil_divide(codes.size() * dtype_bits(codes.dtype()), 8) + scales.byte_size();
}

Tensor WeightCodes::dequantized(const Graph &graph) const {
  Tensor stored = constant(graph, codes);
  return dequantize(stored, constant(graph, scales), {}, axis, block_size);
}

WeightCodes to_int8(const Array &weights, int64_t axis, const std::vector<float> &least_scales) {
  return rounded(weights, DType::int8, axis, 0, [&](int64_t i, float extreme) {
    return std::max(std::abs(extreme) / INT8_MAX, least_scales.empty() ? 0 : least_scales[i]);
  });
}

WeightCodes to_int4(const Array &weights, int64_t axis) {
  return rounded(weights, DType::int4, axis, int4_block, [](int64_t, float extreme) {
    // The extreme takes the code -8, which has no opposite. Kernels store a float16 in half the
    // room.
    float scale = extreme / -8;
    auto half = static_cast<float>(
        decode_element(encode_element(double{scale}, DType::float16), DType::float16));
    return std::abs(half - scale) <= std::abs(scale) / 64 ? half : scale;
  });
}

} // namespace sartor::quantizer
