// What the compiler needs to know of the optimisers in sartor/training.h.
#pragma once

#include <string_view>

namespace sartor {

/// Whether the variable of this name holds what rounding to a half float lost of a weight's
/// updates.
bool is_optimizer_residual(std::string_view variable);

} // namespace sartor
