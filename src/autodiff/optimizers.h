// What the compiler needs to know of the optimisers in sartor/training.h.
#pragma once

#include <string_view>

namespace sartor {

/// Whether the named variable is an optimiser's residual: the part of a 16-bit float weight's
/// updates that rounding has lost.
bool is_optimizer_residual(std::string_view variable);

} // namespace sartor
