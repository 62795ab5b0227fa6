// Builds a graph again with `quantize` and `dequantize` around its layers, as ONNX's QDQ form has
// them.
#pragma once

#include "quantize/layers.h"
#include "sartor/quantize.h"

namespace sartor::quantizer {

struct Range {
  float lowest = 0, highest = 0;
};

/// For activations: which are rounded, and the range of each source by its `id_of`.
struct Calibrated {
  IntegerOps ops;
  std::unordered_map<const void *, Range> ranges;
};

/// Gives all but the errors of the outputs.
Quantization quantized_copy(const Graph &graph, const Layers &layers, DType weights,
                            const std::optional<Calibrated> &activations);

} // namespace sartor::quantizer
