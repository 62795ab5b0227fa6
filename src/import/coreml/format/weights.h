// Weight files, such as weights/weight.bin.
#pragma once

#include "import/coreml/format/program.h"
#include "support/platform/memory.h"

namespace sartor::coreml {

/// Points into `bytes`, which have the right size, unless the elements are of less than a byte.
Array stored_elements(const SharedBytes &bytes, const Type &type);
/// The elements that the record at `offset` describes.
Array read_blob(const SharedBytes &file, int64_t offset, const Type &type);

} // namespace sartor::coreml
