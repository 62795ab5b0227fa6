// The .tosa file.
#pragma once

#include "npu/tosa/module.h"
#include "support/platform/memory.h"

namespace sartor::tosa {

/// The module need not be valid, but each of its values is defined before it is used. Its constants
/// keep `bytes` alive.
Module read_file(const SharedBytes &bytes);

/// For a valid module. Gives the file's bytes as uint8.
Array write_file(const Module &module);

inline SharedBytes shared_bytes(const Array &file) {
  return {bytes_of(file), std::make_shared<Array>(file)};
}

} // namespace sartor::tosa
