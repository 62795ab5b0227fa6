// Finds the integers behind a tensor of floats, and builds the ops that compute them.
#pragma once

#include "graph/rules.h"
#include "npu/lower/ranges.h"

namespace sartor::tosa {

/// Stands for (codes - zero) * scale.
struct Fixed {
  /// The largest magnitude that it may have.
  double reach() const { return bound * std::ranges::max(scales); }

  /// int8, or else int16 or int32 with a zero of 0.
  Tensor codes;
  int64_t zero = 0;
  /// One, or one for each index along `axis`, which counts from the end.
  std::vector<double> scales;
  int64_t axis = -1;
  /// Of the magnitude of codes - zero.
  double bound = 0;
};

/// The same numbers as codes of another scale. No tensor where RESCALE could overflow.
Tensor requantized(const Fixed &x, double scale, DType dtype = DType::int32, int64_t zero = 0);

/// Whether the op gives the same whether its data is quantised before or after.
bool commutes_with_quantization(const Node &node);

/// The graph must lose no node while one lives.
class FixedPoint {
public:
  /// Empty unless `x` follows from dequantised values by ops that have a form on integers.
  std::optional<Fixed> of(const Tensor &x);

  Constants constants;

private:
  std::optional<Fixed> derive(const Node &node);
  std::optional<Fixed> dequantized(const ops::Dequantize &op);
  std::optional<Fixed> moved(const Node &node);
  std::optional<Fixed> on_common_scale(const Node &node);
  std::optional<Fixed> with_bias(const Fixed &x, const Tensor &bias, double sign);
  std::optional<Fixed> scaled(const Node &node);
  std::optional<Fixed> summed(const Node &node);
  std::optional<Fixed> contracted(const Node &node);
  std::optional<Fixed> softmax_of(const ops::Softmax &op);

  std::unordered_map<const void *, std::optional<Fixed>> known_;
  int depth_ = 0;
};

} // namespace sartor::tosa
