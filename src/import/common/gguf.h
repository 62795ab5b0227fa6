// Decodes the block-quantised formats of GGUF files with graph ops.
#pragma once

#include "graph/rules.h"

namespace sartor {

/// How the graph expresses a format's scales and minimums. The weights are the same either way.
enum class GgufScales : uint8_t {
  /// One `dequantize` at most, which stays compressed under any view. The formats with minimums,
  /// such as Q4_1 and Q4_K, give plain floats.
  flat,
  /// As in the file: integer scales have a `dequantize` of their own, and minimums are subtracted.
  /// A matrix then keeps its size in memory; see passes/quantized/blocked_rows.h.
  nested,
};

/// The float32 tensor that `bytes` hold in a format such as "gguf:q4_0". `bytes` is a uint8 vector
/// of whole blocks, and the last size of `shape` must be a multiple of the format's block length.
Tensor decode_gguf(const Tensor &bytes, const std::string &format, const Ints &shape,
                   GgufScales form = GgufScales::flat);

/// The codebook of an IQ format: a list of vectors whose elements are entries of `levels`.
struct Codebook {
  int64_t vector_length;
  std::vector<int32_t> levels;
  /// Four hex digits for each vector. The 16 bits are divided evenly among the vector's elements,
  /// first element lowest, and each field is an index into `levels`.
  std::string_view vectors;
};

Codebook iq1_s_codebook();
Codebook iq2_xxs_codebook();
Codebook iq2_xs_codebook();
Codebook iq2_s_codebook();
Codebook iq3_xxs_codebook();
Codebook iq3_s_codebook();

} // namespace sartor
