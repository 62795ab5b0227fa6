// Matrix transposition in registers, by shuffles. The number of lanes must be a power of two.
#pragma once

#include "backend/cpu/code.h"

namespace sartor::codegen::cpu {

/// Transposes a square matrix: N vectors of N lanes each.
Values transposed(const Values &rows);
/// The lanes of all `parts`, which have equal widths, in one vector.
Value concatenated(Values parts);
/// Loads a square whose rows are `step` elements apart, and transposes it.
Values load_transposed(const Pointer &first, int64_t step, int lanes);
/// Takes N vectors of N lanes. Lane i of the result is the sum of the lanes of vector i.
/// With fewer vectors, a power of two, each leaves a run of partial sums, which a second call on
/// such results adds up.
Value sums_of_lanes(Values vectors);

} // namespace sartor::codegen::cpu
