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
  /// A compiled .sartor file.
  package,
  /// Sartor's own MLIR text, or any MLIR text that is not `tosa_mlir`.
  saved_graph,
  tosa,
  /// MLIR text whose first function is a `func.func`.
  tosa_mlir,
  /// The program text of a compiled Core ML model.
  mil_text,
  gguf,
  png,
  jpeg,
  /// Text, or a format that Sartor knows of and does not read.
  foreign
};

constexpr std::string_view package_signature = "\x89SARTOR\n";

std::string_view without_byte_order_mark(std::string_view text);
/// `text` without a byte order mark or leading white space.
std::string_view trimmed_text(std::string_view text);

/// Does not validate the file.
FileKind file_kind(std::string_view bytes);
/// Describes the file for the "got ..." part of an error message, with advice where there is some.
std::string describe_file(std::string_view bytes);

/// Enough of a file's start to tell its kind.
constexpr int64_t file_kind_bytes = 256 << 10;

} // namespace sartor
