#pragma once

#include "sartor/array.h"

#include <filesystem>

namespace sartor {

SARTOR_API Array load_npy(const std::filesystem::path &path);
SARTOR_API NamedArrays load_npz(const std::filesystem::path &path);

/// The writers replace `path` only once the whole file is written.
SARTOR_API void save_npy(const std::filesystem::path &path, const Array &array);
SARTOR_API void save_npz(const std::filesystem::path &path, const NamedArrays &arrays);

} // namespace sartor
