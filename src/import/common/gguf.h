// Decodes the block-quantised formats of GGUF files with graph ops.
#pragma once

#include "graph/rules.h"

namespace sartor {

/// The float32 tensor that `bytes` hold in a format such as "gguf:q4_0". `bytes` is a uint8 vector
/// of whole blocks, and the last size of `shape` must be a multiple of the format's block length.
Tensor decode_gguf(const Tensor &bytes, const std::string &format, const Ints &shape);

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
