#pragma once

#include "base/memory.h"
#include "tosa/module.h"

namespace sartor {

/// Empty for a file that is neither a .tosa nor TOSA MLIR. The module may be invalid.
std::optional<tosa::Module> read_tosa(const SharedBytes &bytes);

} // namespace sartor
