#include "base/file_kind.h"

#include <algorithm>
#include <array>

namespace sartor {
namespace {

/// From protocol 2 on, a pickle starts by naming its protocol.
bool is_pickle(std::string_view bytes) {
  return bytes.size() > 2 && bytes[0] == '\x80' && bytes[1] >= 2 && bytes[1] <= 5;
}

/// A 64-bit length whose upper half is zero, and then a JSON object.
bool is_safetensors(std::string_view bytes) {
  return bytes.size() > 8 && bytes.substr(4, 5) == std::string_view("\0\0\0\0{", 5);
}

/// A small offset and then the identifier. An ONNX model may name its producer in the same place.
bool is_tosa(std::string_view bytes) {
  return bytes.size() >= 8 && bytes.substr(2, 6) == std::string_view("\0\0TOSA", 6);
}

/// Protobuf's bytes may start as white space does, but not go on as these do.
bool is_mlir(std::string_view text) {
  return std::ranges::any_of(std::array{"//", "\"sartor.", "module ", "module{",
                                        "\"builtin.module\"", "func.func", "\"func.func\"",
                                        "tosa.variable", "#loc"},
                             [&](const char *start) { return text.starts_with(start); });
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
  if (is_safetensors(bytes)) return FileKind::safetensors;
  if (bytes.starts_with("\x93NUMPY")) return FileKind::npy;
  if (bytes.starts_with("PK\x03\x04") || bytes.starts_with("PK\x05\x06")) return FileKind::zip;
  if (bytes.starts_with("\x89PNG\r\n\x1a\n")) return FileKind::png;
  if (bytes.starts_with("\xFF\xD8\xFF")) return FileKind::jpeg;
  if (is_pickle(bytes)) return FileKind::pickle;
  std::string_view text = trimmed_text(bytes);
  if (text.starts_with("version https://git-lfs")) return FileKind::lfs_pointer;
  if (text.starts_with("program(")) return FileKind::mil_text;
  if (is_mlir(text)) {
    size_t own = text.find("\"sartor.function\""), other = text.find("func.func");
    return other < own ? FileKind::tosa_mlir : FileKind::saved_graph;
  }
  return text.starts_with('<') ? FileKind::html : FileKind::unknown;
}

std::string_view describe_kind(FileKind kind) {
  switch (kind) {
  case FileKind::unknown: break;
  case FileKind::empty: return "an empty file";
  case FileKind::lfs_pointer: return "a Git LFS pointer; `git lfs pull` fetches the file itself";
  case FileKind::html: return "an HTML page or other markup, as a failed download leaves";
  case FileKind::zip: return "a zip archive, such as a PyTorch checkpoint or a .npz";
  case FileKind::pickle: return "a Python pickle, such as an old PyTorch checkpoint";
  case FileKind::npy: return "a .npy array";
  case FileKind::safetensors: return "a .safetensors file, which holds weights and no graph";
  case FileKind::package:
    return "a compiled package, which holds no graph; `load_program` reads it";
  case FileKind::tosa: return "a TOSA model";
  case FileKind::tosa_mlir: return "a TOSA model in MLIR text";
  case FileKind::mil_text: return "the text of a compiled Core ML model";
  case FileKind::png: return "a PNG image";
  case FileKind::jpeg: return "a JPEG image";
  case FileKind::saved_graph: return "a graph in MLIR text";
  }
  return "a file of another kind";
}

} // namespace sartor
