// Reads and writes arrays as .npy, .npz and .safetensors files.
#pragma once

#include "sartor/array.h"

#include <filesystem>

namespace sartor {

SARTOR_API Array load_npy(const std::filesystem::path &path);
SARTOR_API NamedArrays load_npz(const std::filesystem::path &path);
/// The arrays come in the file's order.
SARTOR_API NamedArrays load_safetensors(const std::filesystem::path &path);

/// Reads a .npy, .npz, .safetensors or ONNX .pb file; the format is detected from the content. An
/// array that the file does not name has an empty name.
SARTOR_API NamedArrays load_arrays(const std::filesystem::path &path);
/// Like `load_arrays`, but returns the file's only array, or else the array called `name`.
SARTOR_API Array load_array(const std::filesystem::path &path, const std::string &name = "");

/// The writers replace `path` only once the whole file is written.
SARTOR_API void save_npy(const std::filesystem::path &path, const Array &array);
SARTOR_API void save_npz(const std::filesystem::path &path, const NamedArrays &arrays);
SARTOR_API void save_safetensors(const std::filesystem::path &path, const NamedArrays &arrays);

} // namespace sartor
