#include "quantize/weights.h"

#include "graph/rules.h"
#include "quantize/scale_search.h"
#include "support/dtype/element.h"
#include "support/dtype/lazy_array.h"
#include "support/integer.h"

namespace sartor::quantizer {
namespace {

/// An aligned float32 copy.
Array finite_floats(const Array &weights) {
  Array floats =
      weights.dtype() == DType::float32 ? weights.copy() : converted(weights, DType::float32);
  std::span<const float> values = floats.values<float>();
  auto is_not_finite = [](float value) { return !std::isfinite(value); };
  // Unlike a search, a count vectorises.
  if (std::ranges::count_if(values, is_not_finite) > 0)
    fail("expected finite weights to quantise, got ", *std::ranges::find_if(values, is_not_finite));
  return floats;
}

/// Elements that share the scale with the index `scale`.
struct ScaledRun {
  int64_t first, count, stride, scale;
  /// The index of the first element along the axis.
  int64_t along;
};

/// Calls `visit` with runs that cover an array. A `block` of 0 means one scale for each index along
/// `axis`.
void for_each_scaled_run(const Ints &shape, int64_t axis, int64_t block, const auto &visit) {
  int64_t outer = element_count(sublist(shape, 0, axis)), length = shape[axis];
  int64_t inner = row_major_strides(shape)[axis];
  for (int64_t slab = 0, scale = 0; slab < outer; ++slab)
    for (int64_t along = 0; along < length; along += std::max<int64_t>(block, 1)) {
      int64_t first = (slab * length + along) * inner;
      if (block == 0) visit(ScaledRun{first, inner, 1, along, along});
      for (int64_t k = 0; block > 0 && k < inner; ++k)
        visit(ScaledRun{first + k, std::min(block, length - along), inner, scale++, along});
    }
}

Ints shape_of_scales(Ints shape, int64_t axis, int64_t block) {
  shape[axis] = ceil_divide(shape[axis], block);
  return shape;
}

float usable_scale(float scale) { return std::isnormal(scale) ? scale : 1; }

/// Kernels store a scale in half the space if float16 represents it exactly.
float nearby_half(float scale) {
  auto half = static_cast<float>(
      decode_element(encode_element(double{scale}, DType::float16), DType::float16));
  return std::abs(half - scale) <= std::abs(scale) / 64 ? half : scale;
}

/// Gives everything but the values.
QuantizedWeights searched_blocks(const Array &floats, const IntegerFormat &format, int64_t axis,
                                 int64_t block, std::vector<float> importance) {
  if (importance.empty()) importance.assign(floats.shape()[axis], 1);
  Ints shape = shape_of_scales(floats.shape(), axis, block);
  QuantizedWeights result{{}, Array::empty(DType::float32, shape), axis, block};
  if (format.has_zero_points) result.zero_points = Array::empty(format.dtype, shape);
  const float *values = floats.values<float>().data();
  std::span<float> scales = result.scales.values<float>();
  for_each_scaled_run(floats.shape(), axis, block, [&](const ScaledRun &run) {
    BlockScale best = search_scale(format, values + run.first, run.stride,
                                   std::span(importance).subspan(run.along, run.count));
    scales[run.scale] = nearby_half(usable_scale(best.scale));
    if (result.zero_points) set_element(*result.zero_points, run.scale, best.zero_point);
  });
  return result;
}

BlockScale scale_at(const QuantizedWeights &weights, std::span<const float> scales, int64_t index) {
  return {scales[index], weights.zero_points ? get_element<float>(*weights.zero_points, index) : 0};
}

/// The integers that stand for `floats` under the scales and zero points of `weights`.
Array rounded_values(const Array &floats, const IntegerFormat &format,
                     const QuantizedWeights &weights) {
  Array stored = Array::empty(format.dtype, floats.shape());
  std::span<const float> values = floats.values<float>(), scales = weights.scales.values<float>();
  std::byte *bytes = stored.bytes();
  for_each_scaled_run(floats.shape(), weights.axis, weights.block_size, [&](ScaledRun run) {
    auto [scale, zero_point] = scale_at(weights, scales, run.scale);
    float lowest = format.lowest, highest = format.highest;
    int mask = format.dtype == DType::int4 ? 0xf : 0xff;
    const float *source = values.data() + run.first;
    std::byte *target = bytes + run.first;
    for (int64_t k = 0; k < run.count; ++k) {
      float level = clamp_and_round(source[k * run.stride] / scale + zero_point, lowest, highest);
      target[k * run.stride] = static_cast<std::byte>(static_cast<int>(level) & mask);
    }
  });
  return stored;
}

/// Adds the values and their error to `weights`.
QuantizedWeights rounded_with(const Array &floats, const IntegerFormat &format,
                              QuantizedWeights weights) {
  weights.values = rounded_values(floats, format, weights);
  Array widened = converted(weights.values, DType::int8);
  std::span<const int8_t> levels = widened.values<int8_t>();
  std::span<const float> values = floats.values<float>(), scales = weights.scales.values<float>();
  for_each_scaled_run(floats.shape(), weights.axis, weights.block_size, [&](const ScaledRun &run) {
    auto [scale, zero_point] = scale_at(weights, scales, run.scale);
    for (int64_t k = 0, i = run.first; k < run.count; ++k, i += run.stride) {
      double error = (levels[i] - double{zero_point}) * scale - values[i];
      weights.squares += double{values[i]} * values[i];
      weights.squared_errors += error * error;
    }
  });
  return weights;
}

/// `count` rows of a matrix from row `first` on, as float32.
Array float_rows(const Array &matrix, int64_t first, int64_t count) {
  int64_t columns = matrix.shape()[1];
  Array rows;
  with_elements(matrix, first * columns, count * columns, [&](const Array &elements) {
    rows = finite_floats(elements).reshaped({count, columns});
  });
  return rows;
}

/// How many rows of a matrix share a row of scales.
int64_t rows_per_scale(int64_t axis) { return axis == 0 ? default_block_size : 1; }

/// Reads the matrix in chunks. The result is float16 where that is lossless.
Array block_scales_of(const Array &matrix, const IntegerFormat &format, int64_t axis,
                      const std::vector<float> &importance) {
  int64_t rows = matrix.shape()[0], unit = rows_per_scale(axis);
  int64_t step = round_up(ceil_divide(chunk_elements / 4, matrix.shape()[1]), unit);
  Array scales =
      Array::empty(DType::float32, shape_of_scales(matrix.shape(), axis, default_block_size));
  std::byte *next = scales.bytes();
  for (int64_t first = 0; first < rows; first += step) {
    int64_t count = std::min(step, rows - first);
    std::vector<float> factors =
        axis == 0 && !importance.empty() ? sublist(importance, first, first + count) : importance;
    Array part =
        searched_blocks(float_rows(matrix, first, count), format, axis, default_block_size, factors)
            .scales;
    next = std::copy_n(part.bytes(), part.byte_size(), next);
  }
  Array halves = converted(scales, DType::float16);
  return bytes_of(converted(halves, DType::float32)) == bytes_of(scales) ? halves : scales;
}

} // namespace

int64_t QuantizedWeights::bytes() const {
  auto packed = [](const Array &x) { return ceil_divide(x.size() * dtype_bits(x.dtype()), 8); };
  return packed(values) + scales.byte_size() + (zero_points ? packed(*zero_points) : 0);
}

Tensor QuantizedWeights::dequantized(const Graph &graph) const {
  Tensor stored = constant(graph, values), steps = constant(graph, scales);
  return dequantize(stored, steps, zero_points ? constant(graph, *zero_points) : Tensor(), axis,
                    block_size);
}

QuantizedWeights to_int8(const Array &weights, int64_t axis, const std::vector<float> &min_scales) {
  Array floats = finite_floats(weights);
  Array scale_array = Array::zeros(DType::float32, {weights.shape()[axis]});
  std::span<float> values = floats.values<float>(), scales = scale_array.values<float>();
  for_each_scaled_run(weights.shape(), axis, 0, [&](const ScaledRun &run) {
    for (float value : values.subspan(run.first, run.count))
      scales[run.scale] = std::max(scales[run.scale], std::abs(value));
  });
  for (size_t i = 0; i < scales.size(); ++i)
    scales[i] =
        usable_scale(std::max(scales[i] / INT8_MAX, min_scales.empty() ? 0 : min_scales[i]));
  return rounded_with(floats, int8_format, {{}, scale_array, axis, 0});
}

QuantizedWeights to_searched_int8(const Array &matrix, int64_t axis,
                                  const std::vector<float> &importance) {
  Array floats = finite_floats(matrix);
  Array scales = Array::empty(DType::float32, {matrix.shape()[axis]});
  Ints strides = row_major_strides(matrix.shape());
  for (const float *values = floats.values<float>().data(); float &scale : scales.values<float>()) {
    BlockScale best = search_scale(int8_format, values, strides[1 - axis], importance);
    scale = usable_scale(std::abs(best.scale));
    values += strides[axis];
  }
  return rounded_with(floats, int8_format, {{}, scales, axis, 0});
}

QuantizedWeights to_int4(const Array &weights, int64_t axis, const Int4Blocks &blocks,
                         const std::vector<float> &importance) {
  Array floats = finite_floats(weights);
  const IntegerFormat &format = blocks.has_zero_points ? asymmetric_int4_format : int4_format;
  return rounded_with(floats, format,
                      searched_blocks(floats, format, axis, blocks.size, importance));
}

QuantizedWeights to_lazy_blocks(const Array &matrix, int64_t axis, DType dtype,
                                const std::vector<float> &importance) {
  const IntegerFormat &format = dtype == DType::int4 ? int4_format : int8_format;
  Array scales = block_scales_of(matrix, format, axis, importance);
  auto write = [format, axis](const std::vector<Array> &sources, int64_t first, int64_t count,
                              std::byte *target) {
    int64_t rows = sources[0].shape()[0], columns = sources[0].shape()[1];
    int64_t unit = rows_per_scale(axis), band = first / columns / unit, row = band * unit;
    int64_t bands = ceil_divide(first + count, columns * unit) - band;
    Array values =
        rounded_values(float_rows(sources[0], row, std::min(bands * unit, rows - row)), format,
                       {{}, float_rows(sources[1], band, bands), axis, default_block_size});
    std::copy_n(values.bytes() + first - row * columns, count, target);
  };
  std::string name = message("round to ", dtype, " blocks along ", axis);
  return {lazy_array(dtype, matrix.shape(), {name, {matrix, scales}, write}),
          lazy_conversion(scales, DType::float32), axis, default_block_size};
}

} // namespace sartor::quantizer
