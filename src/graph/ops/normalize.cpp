#include "graph/rules.h"

namespace sartor::ops {

TensorType Standardize::infer() const {
  normalize_axis(-1, x.rank());
  return x.type();
}

Tensor Standardize::decompose() const {
  Tensor centred = x - mean(x, -1, true); // Two passes: a large mean must not cancel the variance.
  return centred / sqrt(mean(square(centred), -1, true) + epsilon);
}

TensorType LayerNorm::infer() const {
  normalize_axis(axis, x.rank());
  for (const Tensor &operand : {scale, bias})
    if (operand) require_broadcasts_to(operand.shape(), x.shape());
  return x.type();
}

Tensor LayerNorm::decompose() const {
  Tensor y = reshape(standardize(flatten_from(x, axis), epsilon), x.shape());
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

TensorType RmsNorm::infer() const { return LayerNorm{x, scale, {}, axis, epsilon}.infer(); }

Tensor RmsNorm::decompose() const {
  Ints axes = axis_range(normalize_axis(axis, x.rank()), x.rank());
  Tensor y = x * rsqrt(mean(square(x), axes, true) + epsilon);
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
  Tensor y = reshape(standardize(rows, epsilon), x.shape());
  Shape channels = joined(Shape{x.dim(1)}, Shape(spatial.size(), 1));
  y = y * reshape(scale, channels);
  return y + reshape(bias, channels);
}

TensorType InstanceNorm::infer() const {
  return BatchNorm{x, scale, bias, scale, bias, 1, epsilon}.infer();
}
Tensor InstanceNorm::decompose() const { return group_norm(x, scale, bias, x.dim(1), epsilon); }

} // namespace sartor::ops
