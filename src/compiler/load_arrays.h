// Reads ONNX tensor files, a format that the runtime library's array readers leave out.
#pragma once

#include "support/io/archives/load_arrays.h"

namespace sartor {

/// An `OtherArrayReader` for ONNX's .pb files.
std::optional<NamedArrays> read_onnx_tensor_file(const SharedBytes &file,
                                                 const std::filesystem::path &path);

} // namespace sartor
