// The passes for quantised and compressed models. They change rounding.
#pragma once

#include "graph/rewrite.h"
#include "passes/quantized/constant_matrix.h"

namespace sartor {

/// The depth of compressed weights, and each block of it, is a multiple of this.
constexpr int64_t compressed_rows = 8;

/// What the passes ask of a back end.
struct QuantizedKernels {
  /// The type of 8-bit data that its products take.
  DType bytes;
  /// How a product with these constant weights, as [depth, columns], takes its data: as `bytes`, as
  /// int16, as float32, whose sums must then be exact, or as int32 where it has no kernel. Null for
  /// a back end without integer kernels.
  std::function<DType(const Node &product, const ConstantMatrix &weights, bool may_take_bytes)>
      data_type;
  /// Whether a product of floats can take its weights from a `dequantize_load`.
  std::function<bool(const Node &product)> expands_weights;
};

constexpr int64_t exact_float_limit = 1 << 24;
/// Whether `sums` are the int32 of a product that was taken in floats, and exactly.
bool is_exact_product(const Tensor &sums);

/// Whether float32 holds every partial sum of so many products of 8-bit data with such weights.
inline bool is_exact_in_floats(int64_t depth, DType weights) {
  return depth <= exact_float_limit / 255 / (weights == DType::int8 ? 128 : 255);
}

/// Decomposes a graph that has small types, and gives its products integer kernels and compressed
/// weights. The back end has a generator for what `keep` accepts.
void prepare_quantized(const Graph &graph, const QuantizedKernels &kernels,
                       const std::function<bool(const Node &)> &keep);

// Its steps, for a graph of primitives, `quantize` and `dequantize`.
void find_integer_products(const Graph &graph, const QuantizedKernels &kernels);
void keep_weights_compressed(const Graph &graph, const QuantizedKernels &kernels);

/// Once the layout is settled: has quantised tensors pass in the types that their readers take, and
/// has integer products read those.
void pass_narrow_activations(const Graph &graph, DType bytes);

} // namespace sartor
