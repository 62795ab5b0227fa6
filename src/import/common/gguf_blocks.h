// The sizes of GGUF's block formats. This needs no graph; gguf.h decodes the blocks.
#pragma once

#include "support/shape/shape.h"

namespace sartor {

struct GgufBlock {
  /// Such as "gguf:q4_0".
  std::string_view format;
  /// ggml's number for the type.
  uint32_t type;
  int64_t elements, bytes;
};

std::span<const GgufBlock> gguf_blocks();
/// Throws for an unknown format.
const GgufBlock &gguf_block(std::string_view format);

/// The bytes that a tensor of `shape` takes in a format.
int64_t gguf_size(std::string_view format, const Ints &shape);

} // namespace sartor
