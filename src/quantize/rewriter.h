// Rebuilds a graph with `quantize` and `dequantize` ops around its layers, as in ONNX's QDQ form.
#pragma once

#include "quantize/plan.h"
#include "quantize/progress.h"
#include "quantize/weights.h"

namespace sartor::quantizer {

struct Range {
  float lowest = 0, highest = 0;
};

/// The statistics that calibration collected on the float model's activations.
struct ActivationStats {
  /// The range of each tensor that static int8 may quantise, keyed by `id_of`. Each range includes
  /// 0, so that padding is representable.
  std::unordered_map<const void *, Range> ranges;
  /// By layer index: a positive factor for each input channel, by which the error of that channel's
  /// weights counts. It grows with the channel's squared activations. Only some layers have an
  /// entry.
  std::unordered_map<size_t, std::vector<float>> importance;
};

/// The extra input of `switchable_copy`: a bool for each layer, where true selects `narrow`.
constexpr std::string_view switches_input = "quantised layers";

/// Makes quantised copies of one model, and caches the quantised weights between copies.
class Rewriter {
public:
  /// The arguments that are references must outlive this object.
  Rewriter(const FloatModel &model, const ActivationStats &stats, const ProgressLine &progress,
           Int4Blocks blocks)
      : model_(model), stats_(stats), progress_(progress), blocks_(blocks) {}

  const Int4Blocks &blocks() const { return blocks_; }

  /// Returns the quantised graph, with the size and error statistics of its weights.
  Quantization quantized_copy(const PrecisionPlan &plan);
  /// A copy with the precisions of `wide`, in which each run can switch any layers to those of
  /// `narrow`. One compiled program can thus measure the error of every layer.
  Graph switchable_copy(const PrecisionPlan &wide, const PrecisionPlan &narrow);

private:
  class Copy;

  const QuantizedWeights &weights_of(size_t layer, DType dtype);

  const FloatModel &model_;
  const ActivationStats &stats_;
  const ProgressLine &progress_;
  Int4Blocks blocks_;
  std::map<std::pair<size_t, DType>, QuantizedWeights> weights_;
};

} // namespace sartor::quantizer
