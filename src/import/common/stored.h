// Helpers for weights with several elements packed in a byte.
#pragma once

#include "support/platform/memory.h"
#include "support/shape/shape.h"

namespace sartor {

/// The bytes needed for a tensor of `shape` with `bits` bits per element.
int64_t packed_size(const Ints &shape, int bits);
/// Unpacks a stream of `packed_size` bytes, least significant bits first, to one byte per element.
/// The stream's length is not checked. The result is lazy, so the elements stay packed until read.
Array unpacked(const Array &stream, int bits, DType dtype, const Ints &shape);
Array unpacked(const SharedBytes &stream, int bits, DType dtype, const Ints &shape);

} // namespace sartor
