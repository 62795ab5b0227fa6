// Reads and writes .tosa files, TOSA's FlatBuffer format.
#pragma once

#include "npu/tosa/module.h"
#include "support/platform/memory.h"

namespace sartor::tosa {

/// The result may be invalid, but each of its values is defined before it is used. Its constants
/// keep `bytes` alive.
Module read_file(const SharedBytes &bytes);

/// `module` must be valid. Returns the file's bytes as a uint8 array.
Array write_file(const Module &module);

inline SharedBytes shared_bytes(const Array &file) {
  return {bytes_of(file), std::make_shared<Array>(file)};
}

} // namespace sartor::tosa
