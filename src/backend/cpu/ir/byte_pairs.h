// Byte dot products for x86 without VNNI, beyond `add_bytes_pmaddubsw`. As there, each int32 lane
// of the operands packs four bytes.
#pragma once

#include "backend/cpu/code.h"

namespace sartor::codegen::cpu {

/// int8 `data` by uint8 `weights`. Each lane of `sums` holds two int16, each of which gains two
/// products and must not overflow.
Value add_byte_pairs_in_int16(const Value &sums, const Value &data, const Value &weights);
/// int8 by int8. No element of `data` may be -128.
Value add_signed_bytes_pmaddubsw(const Value &sums, const Value &data, const Value &weights);

} // namespace sartor::codegen::cpu
