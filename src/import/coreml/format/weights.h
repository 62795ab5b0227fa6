// Reads Core ML's weight files, such as weights/weight.bin.
#pragma once

#include "import/coreml/format/program.h"
#include "support/platform/memory.h"

namespace sartor::coreml {

/// `bytes` must have the size that `type` implies. The result points into `bytes`, except that
/// sub-byte elements are unpacked into a copy.
Array stored_elements(const SharedBytes &bytes, const Type &type);
/// The elements that the record at the byte `offset` describes. Throws unless the record fits
/// `type` and the file.
Array read_blob(const SharedBytes &file, int64_t offset, const Type &type);

} // namespace sartor::coreml
