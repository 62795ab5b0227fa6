// Convolutions, poolings, matmuls and Fourier transforms.
#include "npu/import/rules.h"

#include <bit>

namespace sartor::tosa {
namespace {

/// Reorders TOSA's (before, after) pairs to all befores and then all afters.
Shape pads_of(const Ints &pairs) {
  Shape pads(pairs.size());
  for (size_t i = 0; i < pairs.size(); ++i) pads[i / 2 + i % 2 * (pairs.size() / 2)] = pairs[i];
  return pads;
}

/// Floats sum in float32, which is at least as exact as any accumulator that TOSA has.
DType summed_type(const Call &c) {
  return is_float(c.result.dtype) ? DType::float32 : computed_type(c.result.dtype);
}

/// `weights` are [out, in / groups, kernel...].
Tensor convolved(const Call &c, const Tensor &x, const Tensor &weights,
                 const ConvOptions &options) {
  DType dtype = summed_type(c);
  Tensor y;
  if (dtype == DType::int32) {
    y = integer_conv(
        x, weights, c.zero_point(3), c.zero_point(4),
        {options.strides, options.pads, options.dilations, options.groups, "explicit", "NHWC"});
  } else {
    Tensor data = as(x, dtype);
    y = conv(data, centred(weights, c.zero_point(4), dtype), {}, options);
  }
  return as(c.is_zero(2) ? y : y + as(c[2], dtype), c.result.dtype);
}

Tensor as_oihw(const Tensor &weights) {
  return transpose(weights, inverse_permutation(channels_last_order(weights.rank())));
}

ConvOptions options_of(const Attributes &a, int64_t groups) {
  return {a.stride, pads_of(a.pad), a.dilation, groups, "explicit", "NHWC"};
}

Tensor convolution(const Call &c) {
  return convolved(c, c[0], as_oihw(c[1]), options_of(c.attributes, 1));
}

Tensor depthwise(const Call &c) {
  const Ints &shape = c.values[1].shape;
  Tensor weights = reshape(c[1], {shape[0], shape[1], 1, shape[2] * shape[3]});
  return convolved(c, c[0], transpose(weights, {3, 2, 0, 1}), options_of(c.attributes, shape[2]));
}

Tensor transposed(const Call &c) {
  const Attributes &a = c.attributes;
  Shape ends = pads_of(a.out_pad);
  Shape before{0, ends[0], ends[1], 0}, after{0, ends[2], ends[3], 0};
  if (is_float(c.result.dtype)) {
    Tensor x = as(c[0], DType::float32);
    Tensor weights = transpose(as(c[1], DType::float32), {3, 0, 1, 2});
    Tensor y = pad_ends(conv_transpose(x, weights, {}, {.strides = a.stride, .layout = "NHWC"}), 0,
                        before, after);
    return as(y + as(c[2], DType::float32), c.result.dtype);
  }
  // For integers: insert the zero point between the pixels, and convolve with mirrored weights.
  const Shape &shape = c[0].shape();
  Tensor zero = reshape(c[3], {});
  Tensor apart = pad_ends(reshape(c[0], {shape[0], shape[1], 1, shape[2], 1, shape[3]}), zero,
                          Shape(6, 0), {0, 0, a.stride[0] - 1, 0, a.stride[1] - 1, 0});
  Tensor spread =
      reshape(apart, {shape[0], shape[1] * a.stride[0], shape[2] * a.stride[1], shape[3]});
  for (int64_t axis : {1, 2}) {
    before[axis] = before[axis] + c[1].dim(axis) - 1;
    after[axis] = after[axis] + c[1].dim(axis) - a.stride[axis - 1];
  }
  Tensor x = pad_ends(spread, zero, before, after);
  return convolved(c, x, as_oihw(flip(c[1], {1, 2})), {.layout = "NHWC"});
}

Tensor matrix_product(const Call &c) {
  DType dtype = summed_type(c);
  if (dtype == DType::int32) {
    Tensor first_zero = c.zero_point(2);
    return integer_matmul(c[0], c[1], first_zero, c.zero_point(3));
  }
  Tensor first = as(c[0], dtype);
  return as(matmul(first, as(c[1], dtype)), c.result.dtype);
}

Tensor largest_in_windows(const Call &c) {
  const Attributes &a = c.attributes;
  auto pooled = [&](const Tensor &x) {
    return max_pool(x, a.kernel, {.strides = a.stride, .pads = pads_of(a.pad), .layout = "NHWC"});
  };
  Tensor x = computable(c[0]);
  if (!ignores_nan(c)) return as(pooled(x), c.result.dtype);
  Tensor is_number = equal(x, x);
  Tensor largest = pooled(where(is_number, x, -std::numeric_limits<double>::infinity()));
  Tensor has_number = greater(pooled(astype(is_number, x.dtype())), 0);
  return as(where(has_number, largest, std::numeric_limits<double>::quiet_NaN()), c.result.dtype);
}

/// How many pixels of the data each window holds along a spatial axis.
Ints window_counts(const Call &c, int64_t axis) {
  const Attributes &a = c.attributes;
  Ints counts;
  for (int64_t i = 0; i < c.result.shape[axis + 1]; ++i) {
    int64_t first = i * a.stride[axis] - a.pad[2 * axis];
    counts.push_back(std::min(first + a.kernel[axis], c.values[0].shape[axis + 1]) -
                     std::max<int64_t>(first, 0));
  }
  return counts;
}

Tensor mean_in_windows(const Call &c) {
  const Attributes &a = c.attributes;
  if (is_float(c.result.dtype))
    return as(average_pool(computable(c[0]), a.kernel,
                           {.strides = a.stride, .pads = pads_of(a.pad), .layout = "NHWC"}),
              c.result.dtype);
  int64_t channels = c.result.shape[3];
  Tensor ones = broadcast_to(constant(c.graph, Array::scalar<int8_t>(1)),
                             {channels, 1, a.kernel[0], a.kernel[1]});
  Tensor sums = integer_conv(c[0], ones, c.zero_point(1), {},
                             {a.stride, pads_of(a.pad), {}, channels, "explicit", "NHWC"});
  // TOSA divides by multiplying with a 31-bit reciprocal, and the result must match bit for bit.
  Ints multipliers, shifts, widths = window_counts(c, 1);
  for (int64_t height : window_counts(c, 0))
    for (int64_t width : widths) {
      int bits = std::min<int>(std::bit_width(static_cast<uint64_t>(height * width - 1)), 32);
      multipliers.push_back((((int64_t{1} << 30) + 1) << bits) / (height * width));
      shifts.push_back(30 + bits);
    }
  Ints shape{c.result.shape[1], c.result.shape[2], 1};
  Tensor y =
      rescale(sums, Array::from(multipliers, shape), Array::from(shifts, shape), DType::int32);
  return saturate_cast(c.is_zero(2) ? y : y + astype(c.zero_point(2), DType::int32),
                       c.result.dtype);
}

Results transformed(const Tensor &parts, bool inverse, bool onesided) {
  // With these norms, neither direction is scaled.
  std::string norm = inverse ? "forward" : "backward";
  Tensor y = dft(dft(parts, parts.dim(2), 2, inverse, onesided, norm), parts.dim(1), 1, inverse,
                 false, norm);
  std::vector<Tensor> halves = split(y, 2, -1);
  Tensor real_part = squeeze(halves[0], -1);
  return {real_part, squeeze(halves[1], -1)};
}

} // namespace

Rules contraction_rules() {
  return {
      {Code::avg_pool2d, mean_in_windows},
      {Code::conv2d, convolution},
      {Code::conv3d, convolution},
      {Code::depthwise_conv2d, depthwise},
      {Code::fft2d,
       [](const Call &c) {
         return transformed(stack({c[0], c[1]}, -1), c.attributes.inverse, false);
       }},
      {Code::matmul, matrix_product},
      {Code::max_pool2d, largest_in_windows},
      {Code::rfft2d, [](const Call &c) { return transformed(expand_dims(c[0], -1), false, true); }},
      {Code::transpose_conv2d, transposed},
  };
}

} // namespace sartor::tosa
