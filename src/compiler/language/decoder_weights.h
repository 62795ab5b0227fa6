// Quantises a language model's float weights while it loads.
#pragma once

#include "import/decoder/model.h"

namespace sartor {

/// Fills `model.quantized` with the matrices of the layers and the embedding, in blocks of `dtype`,
/// which is int4 or int8. The head, and so a tied embedding, is always int8. Only the scales are
/// computed here, on up to `threads` threads, or on all CPUs for 0. Throws if the model is
/// quantised already.
void quantize_decoder_weights(decoder::Model &model, DType dtype, int threads);

/// The same for the constants of a step graph that wraps an exported decoder. It changes `graph`,
/// of which only the result may be used.
Graph with_quantized_weights(const Graph &graph, DType dtype, int threads);

} // namespace sartor
