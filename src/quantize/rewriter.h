// Builds a graph again with `quantize` and `dequantize` around its layers, as ONNX's QDQ form has
// them.
#pragma once

#include "quantize/plan.h"
#include "quantize/progress.h"
#include "quantize/weights.h"

namespace sartor::quantizer {

struct Range {
  float lowest = 0, highest = 0;
};

/// What calibration has seen of the float model's activations.
struct ActivationStats {
  /// By the `id_of` of each tensor that static int8 may round. Each holds 0, for padding.
  std::unordered_map<const void *, Range> ranges;
  /// By the index of the layer: how much each input channel weighs in its error. The median is
  /// about 1.
  std::unordered_map<size_t, std::vector<float>> importance;
};

/// The input of a switchable copy: a bool for each layer, which selects its narrow form.
constexpr std::string_view switches_input = "quantised layers";

/// Makes quantised copies of one model. It keeps the rounded weights from one copy to the next.
class Rewriter {
public:
  Rewriter(const FloatModel &model, const ActivationStats &stats, const ProgressLine &progress)
      : model_(model), stats_(stats), progress_(progress) {}

  /// Gives the graph and the figures of its weights.
  Quantization quantized_copy(const PrecisionPlan &plan);
  /// A copy that follows `wide`, except in the layers that a run switches to `narrow`. So one
  /// compiled program measures every layer.
  Graph switchable_copy(const PrecisionPlan &wide, const PrecisionPlan &narrow);

private:
  class Copy;

  const QuantizedWeights &weights_of(size_t layer, DType dtype);

  const FloatModel &model_;
  const ActivationStats &stats_;
  const ProgressLine &progress_;
  std::map<std::pair<size_t, DType>, QuantizedWeights> weights_;
};

} // namespace sartor::quantizer
