#include "graph/gradients.h"
#include "graph/spatial/geometry.h"

namespace sartor::ops {
namespace {

/// The mean and variance over some axes. CSE merges repeated ones.
struct Moments {
  Moments(const Tensor &x, const Ints &axes)
      : mean(sartor::mean(x, axes, true)), variance(sartor::mean(square(x - mean), axes, true)) {}

  Tensor factor(double epsilon) const { return rsqrt(variance + epsilon); }

  Tensor mean, variance;
};

/// For y = (x - mean) / deviation: the gradient of x, multiplied by the deviation.
Tensor without_moments(const Tensor &dy, const Tensor &y, const Ints &axes) {
  Tensor balanced = dy - mean(dy, axes, true);
  return balanced - y * mean(dy * y, axes, true);
}

Ints axes_but(int64_t axis, int64_t rank) {
  return joined(axis_range(0, normalize_axis(axis, rank)),
                axis_range(normalize_axis(axis, rank) + 1, rank));
}

} // namespace

TensorType LayerNormCore::infer() const {
  normalize_axis(-1, x.rank());
  return x.type();
}

Tensor LayerNormCore::decompose() const {
  Tensor centred = x - mean(x, -1, true); // Two passes: a large mean must not cancel the variance.
  return centred / sqrt(mean(square(centred), -1, true) + epsilon);
}

TensorType RmsNormCore::infer() const { return LayerNormCore{x, epsilon}.infer(); }
Tensor RmsNormCore::decompose() const { return x * rsqrt(mean(square(x), -1, true) + epsilon); }

TensorType LayerNorm::infer() const {
  normalize_axis(axis, x.rank());
  for (const Tensor &operand : {scale, bias})
    if (operand) require_broadcasts_to(operand.shape(), x.shape());
  return x.type();
}

Tensor LayerNorm::decompose() const {
  Tensor y = reshape(layer_norm_core(flatten_from(x, axis), epsilon), x.shape());
  if (scale) y = y * scale;
  return bias ? y + bias : y;
}

TensorType BatchNorm::infer() const {
  for (const Tensor &statistic : {scale, bias, mean, variance}) {
    if (statistic.rank() != 1) fail("statistics must have rank 1, got ", statistic.type());
    require_equal(statistic.dim(0), x.dim(axis),
                  "the statistics' length ({}) must equal the channels ({})");
  }
  return x.type();
}

Tensor BatchNorm::decompose() const {
  Shape channels(x.rank() - normalize_axis(axis, x.rank()), 1);
  channels[0] = x.dim(axis);
  Tensor factor = reshape(scale / sqrt(variance + epsilon), channels);
  Tensor scaled = (x - reshape(mean, channels)) * factor;
  return scaled + reshape(bias, channels);
}

TensorType NormalizeBatch::infer() const { return x.type(); }
Tensor NormalizeBatch::decompose() const {
  Moments moments(x, axes);
  Tensor factor = moments.factor(epsilon) * scale;
  return (x - moments.mean) * factor + bias;
}
NormalizeBatch::Gradients NormalizeBatch::gradient(const Tensor &, const Tensor &dy) const {
  // The two sums serve all three gradients.
  Moments moments(x, axes);
  Tensor factor = moments.factor(epsilon);
  Tensor centred = x - moments.mean;
  Tensor of_bias = sum(dy, axes, true);
  Tensor of_scale = sum(dy * centred, axes, true) * factor;
  Dim count = element_count(permute(x.shape(), axes));
  Tensor balanced = dy - of_bias / count;
  balanced = balanced - centred * (of_scale * factor / count);
  return {balanced * (factor * scale), of_scale, of_bias};
}

std::vector<TensorType> BatchNormTraining::infer() const {
  TensorType type = BatchNorm{x, scale, bias, mean, variance, axis, epsilon}.infer();
  if (!(momentum >= 0 && momentum <= 1)) fail("momentum must be from 0 to 1, got ", momentum);
  require({Relation::at_most, 2, element_count(permute(x.shape(), axes_but(axis, x.rank()))),
           "a channel needs {} values or more, got {}"});
  return {type, mean.type(), variance.type()};
}
std::vector<Tensor> BatchNormTraining::decompose() const {
  Ints axes = axes_but(axis, x.rank());
  Moments moments(x, axes);
  Tensor factors = reshape(scale, moments.mean.shape());
  Tensor y = normalize_batch(x, factors, reshape(bias, factors.shape()), axes, epsilon);
  auto moved = [&](const Tensor &running, const Tensor &own) {
    return running + (reshape(own, running.shape()) - running) * momentum;
  };
  Dim count = element_count(permute(x.shape(), axes));
  return {y, moved(mean, moments.mean), moved(variance, moments.variance * count / (count - 1))};
}

TensorType RmsNorm::infer() const { return LayerNorm{x, scale, {}, axis, epsilon}.infer(); }

Tensor RmsNorm::decompose() const {
  Tensor y = reshape(rms_norm_core(flatten_from(x, axis), epsilon), x.shape());
  return scale ? y * scale : y;
}

TensorType GroupNorm::infer() const {
  require({Relation::at_most, 1, groups, "groups must be {} or more, got {}"});
  require_equal(x.dim(1), x.dim(1) / groups * groups,
                "the channels ({}) must be a multiple of the groups, such as {}");
  return InstanceNorm{x, scale, bias, epsilon}.infer();
}

Tensor GroupNorm::decompose() const {
  Shape spatial = sublist(x.shape(), 2, x.rank());
  Tensor rows = reshape(x, {x.dim(0), groups, x.dim(1) / groups * element_count(spatial)});
  Tensor y = layer_norm_core(rows, epsilon);
  // If each row is one channel, the scale and the bias fuse into the normalisation's kernel.
  if (groups != x.dim(1)) y = reshape(y, x.shape());
  Shape channels = joined(Shape{x.dim(1)}, Shape(y.rank() - 2, 1));
  y = y * reshape(scale, channels);
  return reshape(y + reshape(bias, channels), x.shape());
}

TensorType InstanceNorm::infer() const {
  return BatchNorm{x, scale, bias, scale, bias, 1, epsilon}.infer();
}
Tensor InstanceNorm::decompose() const { return group_norm(x, scale, bias, x.dim(1), epsilon); }

std::vector<TensorType> LayerNormBackward::infer() const {
  TensorType row{x.dtype(), sublist(x.shape(), normalize_axis(axis, x.rank()), x.rank())};
  expect_shape("dy", dy, x.shape());
  if (scale) expect_shape("the scale", scale, row.shape);
  return {x.type(), row, row};
}

std::vector<Tensor> LayerNormBackward::decompose() const {
  int64_t first = normalize_axis(axis, x.rank());
  Ints along = axis_range(first, x.rank());
  Moments moments(x, along);
  Tensor factor = moments.factor(epsilon);
  Tensor normalized = (x - moments.mean) * factor;
  Tensor error = reshape(dy, x.shape());
  Tensor dx = without_moments(scale ? error * scale : error, normalized, along) * factor;
  return {dx, sum(error * normalized, axis_range(0, first)), sum(error, axis_range(0, first))};
}

TensorType LocalResponseNorm::infer() const {
  normalize_axis(axis, x.rank());
  if (size < 1 || size > INT32_MAX) fail("size must be from 1 to ", INT32_MAX, ", got ", size);
  return x.type();
}

Tensor LocalResponseNorm::decompose() const {
  int64_t along = normalize_axis(axis, x.rank());
  Tensor lines = reshape(x, {element_count(sublist(x.shape(), 0, along)), x.dim(along),
                             element_count(sublist(x.shape(), along + 1, x.rank()))});
  Tensor total =
      pool(square(lines), ReduceKind::sum, {size}, {1}, {1}, {(size - 1) / 2}, {x.dim(along)});
  Tensor base = total * (alpha / static_cast<double>(size)) + bias;
  if (beta != 0.75) return reshape(lines / power(base, beta), x.shape());
  Tensor root = sqrt(base); // For the usual exponent, two roots are far faster than a power.
  return reshape(lines / (root * sqrt(root)), x.shape());
}

TensorType GlobalResponseNorm::infer() const {
  normalize_axis(axis, x.rank());
  return x.type();
}

Tensor GlobalResponseNorm::decompose() const { return x / sqrt(sum(square(x), axis, true) + bias); }

TensorType LpNormalize::infer() const {
  resolve_axes(axis, x.rank());
  if (p != 1 && p != 2) fail("p must be 1 or 2, got ", p);
  return x.type();
}

Tensor LpNormalize::decompose() const {
  Tensor largest = stop_gradient(max(abs(x), axis, true)); // This scale cancels out.
  Tensor is_positive = greater(largest, 0);
  Tensor unit = where(logical_and(is_positive, isfinite(largest)), largest, 1);
  Tensor scaled = x / unit;
  Tensor norm =
      p == 1 ? sum(abs(scaled), axis, true) : norm_from(sum(square(scaled), axis, true), 2);
  if (epsilon > 0) norm = maximum(norm, epsilon / unit);
  return scaled / where(equal(norm, 0), 1, norm);
}

TensorType MeanVarianceNormalize::infer() const {
  resolve_axes(axis, x.rank());
  return x.type();
}

Tensor MeanVarianceNormalize::decompose() const {
  Tensor centred = x - mean(x, axis, true);
  return centred / (norm_from(mean(square(centred), axis, true), 2) + epsilon);
}

Tensor ScaleShift::decompose() const { return x * scale + shift; }

TensorType BiasAdd::infer() const {
  expect_bias(bias, x.dim(axis));
  return x.type();
}

Tensor BiasAdd::decompose() const {
  Shape channels(x.rank() - normalize_axis(axis, x.rank()), 1);
  channels[0] = x.dim(axis);
  return x + reshape(bias, channels);
}

LayerNormCore::Gradients LayerNormCore::gradient(const Tensor &y, const Tensor &dy) const {
  Ints last{x.rank() - 1};
  Tensor factor = Moments(x, last).factor(epsilon);
  return {without_moments(dy, y, last) * factor};
}

} // namespace sartor::ops
