// The GGUF container: typed metadata, and tensors.
#pragma once

#include "import/decoder/families.h"

namespace sartor::decoder {

struct GgufFile {
  Options metadata{Json::object()};
  /// They point into the file's bytes. Shapes are outermost first, the reverse of the file's order.
  std::map<std::string, StoredTensor> tensors;
};

/// Reads a file, and its other parts if it is split. Throws on a malformed one.
GgufFile read_gguf_parts(const SharedBytes &bytes, const std::filesystem::path &path);

} // namespace sartor::decoder
