// Tells what a file is from its first bytes.
#pragma once

#include <cstdint>
#include <string_view>

namespace sartor {

/// Protobuf has no signature, so ONNX's and Core ML's models are `unknown`.
enum class FileKind : uint8_t {
  unknown,
  empty,
  lfs_pointer,
  html,
  zip,
  pickle,
  npy,
  safetensors,
  package,
  saved_graph,
  tosa,
  tosa_mlir,
  mil_text,
  png,
  jpeg
};

constexpr std::string_view package_signature = "\x89SARTOR\n";

std::string_view without_byte_order_mark(std::string_view text);
/// Without leading white space too.
std::string_view trimmed_text(std::string_view text);

FileKind file_kind(std::string_view bytes);
/// Completes "got ...".
std::string_view describe_kind(FileKind kind);

} // namespace sartor
