// Table lookups within a register: pshufb on x86, and tbl on Arm.
#pragma once

#include "backend/cpu/code.h"

namespace sartor::codegen::cpu {

/// `table` is a vector of 16 bytes. Each 32-bit lane of `indices` packs four bytes below 16, and
/// each is replaced by its entry.
Value looked_up_bytes(const Value &table, const Value &indices);

} // namespace sartor::codegen::cpu
