// The block formats of GGUF files, decoded by graph ops.
#pragma once

#include "graph/rules.h"

namespace sartor::onnx {

/// The float32 tensor that `bytes` hold in a format such as "gguf:q4_0".
Tensor decode_gguf(const Tensor &bytes, const std::string &format, const Ints &shape);

/// A list of vectors, whose elements each take one of a few levels.
struct Codebook {
  int64_t vector_length;
  std::vector<int32_t> levels;
  /// Four hex digits for each vector. Their bits are shared evenly between the numbers of its
  /// elements' levels, with the first element in the lowest.
  std::string_view vectors;
};

Codebook iq1_s_codebook();
Codebook iq2_xxs_codebook();
Codebook iq2_xs_codebook();
Codebook iq2_s_codebook();
Codebook iq3_xxs_codebook();
Codebook iq3_s_codebook();

} // namespace sartor::onnx
