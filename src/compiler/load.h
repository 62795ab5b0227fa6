// File-format helpers of `load` that the command-line tools also use.
#pragma once

#include "npu/tosa/module.h"

#include <filesystem>

namespace sartor {

bool is_package(const std::filesystem::path &path);
/// Empty for a file that is neither a .tosa nor TOSA MLIR. The module may be invalid.
std::optional<tosa::Module> load_tosa(const std::filesystem::path &path);

} // namespace sartor
