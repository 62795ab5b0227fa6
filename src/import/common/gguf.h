// Decodes the block-quantised formats of GGUF files with graph ops.
#pragma once

#include "graph/rules.h"

namespace sartor {

/// How far decoded weights may be from ggml's, so that they stay smaller in memory.
enum class GgufRounding : uint8_t {
  /// Not at all. The formats with minimums, such as Q4_1 and Q4_K, then give plain floats.
  none,
  /// Each minimum becomes the float32 zero point of a `dequantize`.
  float32,
  /// Those zero points, and scales that are the product of two, are rounded to float16. That moves
  /// a
  /// weight by about 2^-11 of its block's range.
  float16,
};

/// The float32 tensor that `bytes` hold in a format such as "gguf:q4_0". `bytes` is a uint8 vector
/// of whole blocks, and the last size of `shape` must be a multiple of the format's block length.
Tensor decode_gguf(const Tensor &bytes, const std::string &format, const Ints &shape,
                   GgufRounding rounding = GgufRounding::none);

/// The bytes that a tensor of `shape` takes in such a format.
int64_t gguf_size(const std::string &format, const Ints &shape);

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
