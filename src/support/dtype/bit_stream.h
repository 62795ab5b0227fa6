// Arrays whose elements are packed into a stream of bits, least significant first.
#pragma once

#include "support/platform/memory.h"
#include "support/shape/shape.h"

namespace sartor {

/// The bytes needed for a tensor of `shape` with `bits` bits per element.
int64_t packed_size(const Ints &shape, int bits);
/// Unpacks a stream of `packed_size` bytes to one byte per element.
/// The stream's length is not checked. The result is lazy, so the elements stay packed until read.
Array unpacked(const Array &stream, int bits, DType dtype, const Ints &shape);
Array unpacked(const SharedBytes &stream, int bits, DType dtype, const Ints &shape);

/// The low `bits` bits of each one-byte element, as a lazy uint8 vector of `packed_size` bytes.
Array packed_stream(const Array &array, int bits);
/// The bits that an element needs: those of its field if `unpacked` made the array, and otherwise
/// those of its type.
int field_bits(const Array &array);

} // namespace sartor
