#pragma once

#include "base/memory.h"
#include "tosa/module.h"

namespace sartor {

/// The bytes that tell a model's kind, of which a folder has none.
SharedBytes map_model(const std::filesystem::path &path);
/// Empty for a file that is neither a .tosa nor TOSA MLIR. The module may be invalid.
std::optional<tosa::Module> read_tosa(const SharedBytes &bytes);

} // namespace sartor
