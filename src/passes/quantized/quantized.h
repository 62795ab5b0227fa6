// The passes for quantised and compressed models. Unlike most passes, they change rounding. A
// contraction is a matmul or a convolution, with its weights seen as a [K, N] matrix. Compressed
// weights stay in their stored type, and a kernel converts them to floats as it loads them.
#pragma once

#include "graph/rewrite.h"
#include "passes/quantized/constant_matrix.h"

namespace sartor {

/// For compressed weights, K and the block size along K must be multiples of this.
constexpr int64_t compressed_rows = 8;
/// Smaller weights fit in the cache as floats.
constexpr int64_t min_compressed_elements = 1 << 16;
/// Constant integer weights of this size span at most 256 values in each column, even as int16. So
/// a back end may store a byte for each.
constexpr int64_t min_byte_ranged_elements = 1 << 17;

/// Describes a back end's quantised kernels to the passes.
struct QuantizedKernels {
  /// The type of 8-bit activations that the integer kernels take: int8 or uint8.
  DType bytes;
  /// Chooses the activations' type for a contraction with these constant [K, N] weights: `bytes`,
  /// int16, float32 (whose sums must then be exact), or int32 if there is no kernel. `bytes` is
  /// allowed only if `may_take_bytes`: the activations have 8 bits and one zero point, which is
  /// constant if there is padding. Null for a back end without integer kernels.
  std::function<DType(const Node &contraction, const ConstantMatrix &weights, bool may_take_bytes)>
      data_type;
  /// Whether a float contraction can read its weights through a `dequantize_load`.
  std::function<bool(const Node &contraction)> expands_weights;
  /// The type in which a matmul of two integer activations reads the left one: `bytes` or int16.
  /// With float32, it takes floats if their sums are exact, and otherwise int16.
  DType activation_type = DType::float32;
};

/// float32 holds every integer up to this magnitude.
constexpr int64_t exact_float_limit = 1 << 24;
/// Whether `sums` is the int32 result of an integer contraction that is computed exactly in floats.
bool is_exact_contraction(const Tensor &sums);

/// Whether float32 holds every partial sum of `k` products of 8-bit activations and weights of the
/// type `weights`.
inline bool is_exact_in_floats(int64_t k, DType weights) {
  return k <= exact_float_limit / 255 / (weights == DType::int8 ? 128 : 255);
}

/// Decomposes a graph that has types of 16 bits or fewer, and rewrites its contractions to use
/// integer kernels and compressed weights. `keep` accepts the composite ops that the back end
/// implements. A graph without such types, bool aside, is unchanged.
void prepare_quantized(const Graph &graph, const QuantizedKernels &kernels,
                       const std::function<bool(const Node &)> &keep);

// The steps of `prepare_quantized`. The graph must be decomposed, except for `quantize`,
// `dequantize` and the ops that the back end keeps.
void find_integer_contractions(const Graph &graph, const QuantizedKernels &kernels);
void keep_weights_compressed(const Graph &graph, const QuantizedKernels &kernels);

/// Runs after layout propagation. Stores quantised activations in the types that their users take,
/// and makes integer contractions read those types directly.
void pass_narrow_activations(const Graph &graph, const QuantizedKernels &kernels);

} // namespace sartor
