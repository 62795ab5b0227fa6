#pragma once

#include "backend/cpu/code.h"

namespace sartor::codegen::cpu {

/// Transposes a square of as many vectors as each has lanes, in registers.
Values transposed(const Values &rows);

} // namespace sartor::codegen::cpu
