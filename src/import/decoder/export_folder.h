// The files that Optimum and onnxruntime-genai write around a decoder's ONNX file.
#pragma once

#include "import/decoder/model.h"

namespace sartor::decoder {

/// The ONNX file that a path stands for: the path itself, or the decoder in a folder or in its
/// `onnx/`. Empty for a file of another format, and for a folder that has safetensors or no ONNX
/// file. Throws if a folder leaves the choice open.
std::optional<std::filesystem::path> find_onnx_decoder(const std::filesystem::path &path);

/// Fills only `context`, which is 0 if no file gives it, `end_tokens` and `read_text_files`.
Model read_export_configs(const std::filesystem::path &onnx_file);

} // namespace sartor::decoder
