// Fixed-point analysis: expresses a float tensor that derives from dequantised values as scaled
// integers, and builds the integer ops that compute them.
#pragma once

#include "graph/rules.h"
#include "npu/lower/ranges.h"

namespace sartor::tosa {

/// A fixed-point tensor. Its real value is (quantized - zero) * scale.
struct Fixed {
  /// An upper bound on the magnitude of the real value.
  double reach() const { return bound * std::ranges::max(scales); }

  /// The quantised values: int8, or else int16 or int32 with `zero` equal to 0.
  Tensor quantized;
  int64_t zero = 0;
  /// One scale, or one for each index along `axis`, which is negative and counts from the end.
  std::vector<double> scales;
  int64_t axis = -1;
  /// An upper bound on |quantized - zero|.
  double bound = 0;
};

/// Requantises `x` to another scale and zero point. An empty handle if RESCALE could overflow.
Tensor requantized(const Fixed &x, double scale, DType dtype = DType::int32, int64_t zero = 0);

/// Whether quantising the op's data operands gives the same result as quantising its output.
bool commutes_with_quantization(const Node &node);

/// Derives and caches `Fixed` forms. No node may be erased from the graph while this object lives.
class FixedPoint {
public:
  /// Empty unless `x` is computed from dequantised values by ops that have an integer form. Builds
  /// the integer ops at the graph's insertion point.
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
