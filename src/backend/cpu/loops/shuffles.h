// Matrix transposition in registers, by shuffles.
#pragma once

#include "backend/cpu/code.h"

namespace sartor::codegen::cpu {

/// Transposes a square matrix: N vectors of N lanes each.
Values transposed(const Values &rows);

} // namespace sartor::codegen::cpu
