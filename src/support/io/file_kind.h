// Detects a file's format from its first bytes.
#pragma once

#include <cstdint>
#include <string>

namespace sartor {

/// Protobuf has no signature, so ONNX's and Core ML's models are `unknown`.
enum class FileKind : uint8_t {
  unknown,
  empty,
  lfs_pointer,
  zip,
  npy,
  safetensors,
  package,
  saved_graph,
  tosa,
  tosa_mlir,
  mil_text,
  png,
  jpeg,
  /// Text, or a format that Sartor knows of and does not read.
  foreign
};

constexpr std::string_view package_signature = "\x89SARTOR\n";

std::string_view without_byte_order_mark(std::string_view text);
/// `text` without a byte order mark or leading white space.
std::string_view trimmed_text(std::string_view text);

FileKind file_kind(std::string_view bytes);
/// Describes the file for the "got ..." part of an error message, with advice where there is some.
std::string describe_file(std::string_view bytes);

/// Enough of a file's start to tell its kind.
constexpr int64_t file_kind_bytes = 256 << 10;

} // namespace sartor
