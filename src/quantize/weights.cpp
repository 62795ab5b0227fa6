#include "quantize/weights.h"

#include "graph/rules.h"
#include "support/dtype/element.h"
#include "support/integer.h"

namespace sartor::quantizer {
namespace {

struct IntegerFormat {
  DType dtype;
  float lowest, highest;
  /// The levels that the scale search tries for the weight that is farthest from 0.
  float first_level, level_step;
};
// The weight of largest magnitude maps to about -8, which has no positive counterpart in int4.
constexpr IntegerFormat int4_format{DType::int4, -8, 7, -6.8F, -0.2F};
constexpr IntegerFormat int8_format{DType::int8, -127, 127, 127, -0.75F};

/// Rounds half to even after clamping. Unlike `std::rint`, it vectorises on every x86-64 CPU.
float clamp_and_round(float x, float lowest, float highest) {
  constexpr float shift = 3 << 22;
  return (std::min(std::max(x, lowest), highest) + shift) - shift;
}

Array finite_floats(const Array &weights) {
  Array floats =
      weights.dtype() == DType::float32 ? weights.copy() : converted(weights, DType::float32);
  for (float value : floats.values<float>())
    if (!std::isfinite(value)) fail("expected finite weights to quantise, got ", value);
  return floats;
}

/// An array seen as [outer, length, inner] around one axis.
struct AxisSplit {
  AxisSplit(const Ints &shape, int64_t axis)
      : outer(element_count(sublist(shape, 0, axis))), length(shape[axis]),
        inner(row_major_strides(shape)[axis]) {}

  /// Calls `visit` with the index of each element and that of its scale. A `block` of 0 means one
  /// scale for each index along the axis.
  void for_each(int64_t block, const auto &visit) const {
    int64_t blocks = block == 0 ? 0 : ceil_divide(length, block);
    for (int64_t slab = 0, i = 0; slab < outer; ++slab)
      for (int64_t along = 0; along < length; ++along) {
        int64_t first = block == 0 ? along : (slab * blocks + along / block) * inner;
        for (int64_t k = 0; k < inner; ++k) visit(i++, block == 0 ? first : first + k);
      }
  }

  int64_t outer, length, inner;
};

QuantizedWeights rounded_with(const Array &floats, const Array &scale_array,
                              const IntegerFormat &format, int64_t axis, int64_t block) {
  std::span<const float> values = floats.values<float>();
  std::span<float> scales = scale_array.values<float>();
  for (float &scale : scales)
    if (!std::isnormal(scale)) scale = 1;
  Array stored = Array::empty(format.dtype, floats.shape());
  std::byte *bytes = stored.bytes();
  int mask = (1 << dtype_bits(format.dtype)) - 1;
  double squares = 0, squared_errors = 0;
  AxisSplit(floats.shape(), axis).for_each(block, [&](int64_t i, int64_t own) {
    float level = clamp_and_round(values[i] / scales[own], format.lowest, format.highest);
    double error = double{level} * scales[own] - values[i];
    bytes[i] = static_cast<std::byte>(static_cast<int>(level) & mask);
    squares += double{values[i]} * values[i];
    squared_errors += error * error;
  });
  return {stored, scale_array, axis, block, squares, squared_errors};
}

/// Tries mapping the weight of largest magnitude to each of several levels. Each candidate gives a
/// rounding and its least-squares scale, and the candidate with the lowest weighted error wins.
float search_scale(const IntegerFormat &format, const float *values, int64_t stride,
                   std::span<const float> importance) {
  constexpr int tries = 16;
  float extreme = 0;
  for (int64_t k = 0; k < std::ssize(importance); ++k)
    if (std::abs(values[k * stride]) > std::abs(extreme)) extreme = values[k * stride];
  if (!std::isnormal(extreme)) return 1;
  // The candidates are the inner loop, so that it vectorises without reordering a sum. In these
  // weighted sums, q is the rounded value and r is the rounding residual.
  std::array<float, tries> levels{}, qq{}, qr{}, rr{};
  for (int t = 0; t < tries; ++t)
    levels[t] = format.first_level + format.level_step * static_cast<float>(t);
  float lowest = format.lowest, highest = format.highest;
  for (int64_t k = 0; k < std::ssize(importance); ++k) {
    float x = values[k * stride] / extreme, weight = importance[k];
    for (int t = 0; t < tries; ++t) {
      float q = clamp_and_round(x * levels[t], lowest, highest), r = x * levels[t] - q;
      qq[t] += weight * q * q;
      qr[t] += weight * q * r;
      rr[t] += weight * r * r;
    }
  }
  std::array<float, tries> errors{};
  for (int t = 0; t < tries; ++t)
    errors[t] = (rr[t] - qr[t] * qr[t] / qq[t]) / (levels[t] * levels[t]);
  auto best = std::ranges::min_element(errors) - errors.begin();
  return (1 + qr[best] / qq[best]) * extreme / levels[best];
}

/// Kernels store a scale in half the space if float16 represents it exactly.
float nearby_half(float scale) {
  auto half = static_cast<float>(
      decode_element(encode_element(double{scale}, DType::float16), DType::float16));
  return std::abs(half - scale) <= std::abs(scale) / 64 ? half : scale;
}

} // namespace

int64_t QuantizedWeights::bytes() const {
  return ceil_divide(values.size() * dtype_bits(values.dtype()), 8) + scales.byte_size();
}

Tensor QuantizedWeights::dequantized(const Graph &graph) const {
  Tensor stored = constant(graph, values);
  return dequantize(stored, constant(graph, scales), {}, axis, block_size);
}

QuantizedWeights to_int8(const Array &weights, int64_t axis, const std::vector<float> &min_scales) {
  Array floats = finite_floats(weights);
  Array scale_array = Array::zeros(DType::float32, {weights.shape()[axis]});
  std::span<float> values = floats.values<float>(), scales = scale_array.values<float>();
  AxisSplit(weights.shape(), axis).for_each(0, [&](int64_t i, int64_t own) {
    scales[own] = std::max(scales[own], std::abs(values[i]));
  });
  for (size_t i = 0; i < scales.size(); ++i)
    scales[i] = std::max(scales[i] / INT8_MAX, min_scales.empty() ? 0 : min_scales[i]);
  return rounded_with(floats, scale_array, int8_format, axis, 0);
}

QuantizedWeights to_searched_int8(const Array &matrix, int64_t axis,
                                  const std::vector<float> &importance) {
  Array floats = finite_floats(matrix);
  Array scales = Array::empty(DType::float32, {matrix.shape()[axis]});
  Ints strides = row_major_strides(matrix.shape());
  for (const float *values = floats.values<float>().data(); float &scale : scales.values<float>()) {
    scale = std::abs(search_scale(int8_format, values, strides[1 - axis], importance));
    values += strides[axis];
  }
  return rounded_with(floats, scales, int8_format, axis, 0);
}

QuantizedWeights to_int4(const Array &weights, int64_t axis, const std::vector<float> &importance) {
  Array floats = finite_floats(weights);
  auto [outer, length, inner] = AxisSplit(weights.shape(), axis);
  std::vector<float> factors = importance.empty() ? std::vector<float>(length, 1) : importance;
  Ints shape = weights.shape();
  shape[axis] = ceil_divide(length, int4_block_size);
  Array scales = Array::empty(DType::float32, shape);
  const float *values = floats.values<float>().data();
  float *scale = scales.values<float>().data();
  for (int64_t slab = 0; slab < outer; ++slab)
    for (int64_t first = 0; first < length; first += int4_block_size) {
      auto block = std::span(factors).subspan(first, std::min(int4_block_size, length - first));
      for (int64_t k = 0; k < inner; ++k)
        *scale++ = nearby_half(
            search_scale(int4_format, values + (slab * length + first) * inner + k, inner, block));
    }
  return rounded_with(floats, scales, int4_format, axis, int4_block_size);
}

} // namespace sartor::quantizer
