// Arrays over the bytes of a file.
#pragma once

#include "support/platform/memory.h"
#include "support/shape/shape.h"

namespace sartor {

/// The size of the elements in bytes. Throws on an invalid shape.
int64_t stored_size(DType dtype, const Ints &shape);

/// Shares `bytes`, or copies them if they are misaligned or hold bools other than 0 and 1. Throws
/// unless they have exactly the `stored_size`.
Array stored_array(DType dtype, const Ints &shape, const SharedBytes &bytes);

} // namespace sartor
