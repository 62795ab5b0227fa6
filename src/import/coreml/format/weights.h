// Weight files, such as weights/weight.bin.
#pragma once

#include "base/memory.h"
#include "import/coreml/format/program.h"

namespace sartor::coreml {

/// Points into `bytes`, which have the right size, unless the elements are of less than a byte.
Array stored_elements(const SharedBytes &bytes, const Type &type);
/// The elements that the record at `offset` describes.
Array read_blob(const SharedBytes &file, int64_t offset, const Type &type);

} // namespace sartor::coreml
