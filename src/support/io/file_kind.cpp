#include "support/io/file_kind.h"

#include "support/io/foreign_formats.h"

#include <algorithm>
#include <array>

namespace sartor {
namespace {

/// A 64-bit length whose upper half is zero, and then a JSON object.
bool is_safetensors(std::string_view bytes) {
  return bytes.size() > 8 && bytes.substr(4, 5) == std::string_view("\0\0\0\0{", 5);
}

/// A small offset and then the identifier. An ONNX model may name its producer in the same place.
bool is_tosa(std::string_view bytes) {
  return bytes.size() >= 8 && bytes.substr(2, 6) == std::string_view("\0\0TOSA", 6);
}

/// Protobuf may start with bytes that look like white space, but never continues with these
/// prefixes.
bool is_mlir(std::string_view text) {
  return std::ranges::any_of(std::array{"//", "\"sartor.", "module ", "module{",
                                        "\"builtin.module\"", "func.func", "\"func.func\"",
                                        "tosa.variable", "#loc"},
                             [&](const char *start) { return text.starts_with(start); });
}

/// ONNX and Core ML both start with a small version number, and then a producer, a description or a
/// graph.
bool looks_like_model_protobuf(std::string_view bytes) {
  return bytes.size() > 2 && bytes[0] == '\x08' && (bytes[2] == '\x12' || bytes[2] == '\x3A');
}

} // namespace

std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  return text.substr(text.starts_with(byte_order_mark) ? byte_order_mark.size() : 0);
}

std::string_view trimmed_text(std::string_view text) {
  text = without_byte_order_mark(text);
  return text.substr(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
}

FileKind file_kind(std::string_view bytes) {
  if (bytes.empty()) return FileKind::empty;
  if (package_signature.starts_with(bytes.substr(0, package_signature.size())))
    return FileKind::package;
  if (is_tosa(bytes)) return FileKind::tosa;
  if (bytes.starts_with("GGUF")) return FileKind::gguf;
  if (is_safetensors(bytes)) return FileKind::safetensors;
  if (bytes.starts_with("\x93NUMPY")) return FileKind::npy;
  if (bytes.starts_with("PK\x03\x04") || bytes.starts_with("PK\x05\x06")) return FileKind::zip;
  if (bytes.starts_with("\x89PNG\r\n\x1a\n")) return FileKind::png;
  if (bytes.starts_with("\xFF\xD8\xFF")) return FileKind::jpeg;
  std::string_view text = trimmed_text(bytes);
  if (text.starts_with("version https://git-lfs")) return FileKind::lfs_pointer;
  if (text.starts_with("program(")) return FileKind::mil_text;
  if (is_mlir(text)) {
    size_t own = text.find("\"sartor.function\""), other = text.find("func.func");
    return other < own ? FileKind::tosa_mlir : FileKind::saved_graph;
  }
  return describe_foreign_format(bytes).empty() ? FileKind::unknown : FileKind::foreign;
}

std::string describe_file(std::string_view bytes) {
  switch (file_kind(bytes)) {
  case FileKind::unknown: break;
  case FileKind::empty: return "an empty file";
  case FileKind::lfs_pointer: return "a Git LFS pointer; `git lfs pull` fetches the file itself";
  case FileKind::foreign: return describe_foreign_format(bytes);
  case FileKind::zip: return describe_zip(bytes);
  case FileKind::npy: return "a .npy array";
  case FileKind::safetensors:
    return "a .safetensors file, which holds weights and no graph; give a language model's folder, "
           "or export the model to ONNX";
  case FileKind::package:
    return "a compiled package, which holds no graph; `load_program` reads it";
  case FileKind::tosa: return "a TOSA model";
  case FileKind::tosa_mlir: return "a TOSA model in MLIR text";
  case FileKind::mil_text: return "the text of a compiled Core ML model";
  case FileKind::gguf: return "a GGUF model";
  case FileKind::png: return "a PNG image";
  case FileKind::jpeg: return "a JPEG image";
  case FileKind::saved_graph: return "a graph in MLIR text";
  }
  return looks_like_model_protobuf(bytes) ? "what looks like an ONNX or Core ML model"
                                          : "a file of another kind, or a damaged one";
}

} // namespace sartor
