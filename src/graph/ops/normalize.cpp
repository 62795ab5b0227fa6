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
  int64_t first = normalize_axis(axis, x.rank());
  Shape rows = sublist(x.shape(), 0, first);
  rows.push_back(element_count(sublist(x.shape(), first, x.rank())));
  Tensor y = reshape(standardize(reshape(x, rows), epsilon), x.shape());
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

} // namespace sartor::ops
