// File-format helpers of `load` that `LanguageModel` and the command-line tools also use.
#pragma once

#include "npu/tosa/module.h"
#include "sartor/graph.h"

#include <filesystem>

namespace sartor {

struct ModelRequest;

/// Imports the model, or gives a lazy graph if the compile cache may be used and knows it.
Graph load_request(const ModelRequest &request, bool may_use_cache);
/// Whether the file starts like a compiled program (a package). False for a folder.
bool is_package(const std::filesystem::path &path);
/// Like `load`, but does not look for the model in the compile cache.
Graph load_uncached(const std::filesystem::path &path, const ImportOptions &options);
/// Empty for a file that is neither a .tosa nor TOSA MLIR. The module may be invalid.
std::optional<tosa::Module> load_tosa(const std::filesystem::path &path);

} // namespace sartor
