// Helpers for weights with several elements packed in a byte.
#pragma once

#include "support/shape/shape.h"

namespace sartor {

/// The bytes needed for a tensor of `shape` with `bits` bits per element.
int64_t packed_size(const Ints &shape, int bits);
/// Unpacks a stream of `packed_size` bytes, least significant bits first, to one byte per element.
/// The stream's length is not checked.
Array unpacked(std::string_view stream, int bits, DType dtype, const Ints &shape);

} // namespace sartor
