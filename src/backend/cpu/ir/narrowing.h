// Narrowing of several registers at once, by x86's saturating packs.
#pragma once

#include "backend/cpu/code.h"

namespace sartor::codegen::cpu {

/// Whether `packed_to_bytes` takes vectors of this many lanes.
bool can_pack_to_bytes(const Target &target, int lanes);
/// Converts int32 to uint8, with saturation.
Value packed_to_bytes(const Value &x);

} // namespace sartor::codegen::cpu
