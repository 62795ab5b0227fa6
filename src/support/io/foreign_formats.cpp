#include "support/io/foreign_formats.h"

#include "support/io/file_kind.h"
#include "support/message.h"

#include <algorithm>
#include <array>

namespace sartor {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view convert_image = "convert it to PNG or JPEG";
constexpr std::string_view from_pytorch =
    "write the model with `torch.export.save(torch.export.export(model, inputs), 'model.pt2')`";
constexpr std::string_view from_tensorflow = "convert it to ONNX with tf2onnx";
constexpr std::string_view from_source = "export the model that it was made from to ONNX";

struct FormatSignature {
  size_t offset;
  std::string_view magic, name, next_step;
};

// A FlatBuffer has the small offset of its root, and then its identifier.
constexpr auto format_signatures = std::to_array<FormatSignature>({
    {2, "\0\0ORTM"sv, "an ONNX Runtime .ort model", "use the .onnx file that it was made from"},
    {2, "\0\0TFL3"sv, "a TensorFlow Lite (.tflite) model", from_tensorflow},
    {2, "\0\0ET1"sv, "an ExecuTorch (.pte) program", from_pytorch},
    {0, "ftrt", "a TensorRT engine", from_source},
    {0, "\x89HDF\r\n\x1a\n", "an HDF5 file, such as a Keras .h5 model", from_tensorflow},
    {0, "ML\xEFR", "MLIR bytecode", "turn it into text with mlir-opt"},
    {0, "\177ELF", "an ELF executable or library", "use the model that it was compiled from"},
    {0, "\x1F\x8B", "a gzip file", "unpack it with `gunzip`, or a .tar.gz with `tar -xf`"},
    {0, "BZh", "a bzip2 file", "unpack it with `bunzip2`"},
    {0, "\3757zXZ\0"sv, "an xz file", "unpack it with `unxz`"},
    {0, "\x28\xB5\x2F\xFD", "a Zstandard file", "unpack it with `unzstd`"},
    {0, "\x04\x22\x4D\x18", "an LZ4 file", "unpack it with `unlz4`"},
    {0, "7z\xBC\xAF\x27\x1C", "a 7-Zip archive", "unpack it with `7z x`"},
    {0, "Rar!\x1A\x07", "a RAR archive", "unpack it with `unrar x`"},
    {257, "ustar\0"sv, "a tar archive", "unpack it with `tar -xf`"},
    {257, "ustar  \0"sv, "a tar archive", "unpack it with `tar -xf`"},
    {8, "WEBPVP8", "a WebP image", convert_image},
    {0, "GIF8", "a GIF image", convert_image},
    {0, "II*\0"sv, "a TIFF image", convert_image},
    {0, "MM\0*"sv, "a TIFF image", convert_image},
    {4, "ftypavi", "an AVIF image", convert_image},
    {4, "ftyphei", "a HEIC image", convert_image},
    {4, "ftypmif1", "a HEIF image", convert_image},
    {4, "ftyp", "an MP4 or QuickTime video", "decode it, and save its frames with numpy.save"},
    {4, "jP  \r\n", "a JPEG 2000 image", convert_image},
    {4, "JXL \r\n", "a JPEG XL image", convert_image},
    {0, "\xFF\x0A", "a JPEG XL image", convert_image},
    {0, "P5\n", "a PGM image", convert_image},
    {0, "P6\n", "a PPM image", convert_image},
    {8, "WAVEfmt ", "WAV audio", "decode it, and save its samples with numpy.save"},
});

bool holds_at(std::string_view bytes, size_t offset, std::string_view part) {
  return offset <= bytes.size() && bytes.substr(offset).starts_with(part);
}

bool holds_within(std::string_view bytes, size_t count, std::string_view part) {
  return bytes.substr(0, count).find(part) != std::string_view::npos;
}

/// From protocol 2 on, a pickle starts by naming its protocol.
bool is_pickle(std::string_view bytes) {
  return bytes.size() > 2 && bytes[0] == '\x80' && bytes[1] >= 2 && bytes[1] <= 5;
}

/// A frozen graph starts with a node that names its op, and a SavedModel with version 1 and a tag.
bool is_tensorflow_protobuf(std::string_view bytes) {
  if (bytes.starts_with("\x08\x01\x12"))
    return holds_within(bytes, file_kind_bytes, "\x22\x05serve");
  return bytes.starts_with('\x0A') && (holds_within(bytes, 256, "\x12\x0BPlaceholder") ||
                                       holds_within(bytes, 256, "\x12\005Const"));
}

/// The tags and lengths of binary protobuf include control characters from the first bytes on.
bool is_plain_text(std::string_view bytes) {
  return std::ranges::all_of(bytes.substr(0, 512), [](unsigned char c) {
    return (c >= ' ' && c != 0x7F && c < 0xF5) || c == '\t' || c == '\n' || c == '\r';
  });
}

std::string describe_text(std::string_view text) {
  constexpr size_t searched = 4096, max_quoted = 40;
  bool names_ir_version = holds_within(text, searched, "ir_version");
  if (text.starts_with('{') || text.starts_with('['))
    return holds_within(text, searched, "\"irVersion\"") || names_ir_version
               ? "an ONNX model as JSON; read it with onnx.load(path, format=\"json\"), and write "
                 "it with onnx.save"
               : "a JSON file, such as a model's configuration; give the file with the model or "
                 "the arrays themselves";
  if (text.starts_with('<') && names_ir_version)
    return "an ONNX model in its text syntax; read it with onnx.load(path, format=\"onnxtxt\"), "
           "and write it with onnx.save";
  if (text.starts_with('<'))
    return holds_within(text, searched, "<net ")
               ? message("an OpenVINO model; ", from_source)
               : "an HTML page or other markup, as a failed download leaves; download it again";
  if (names_ir_version || holds_within(text, searched, "graph {") ||
      holds_within(text, searched, "node {") || text.starts_with("dims:"))
    return "text protobuf; if it is an ONNX model, read it with onnx.load(path, "
           "format=\"textproto\"), and write it with onnx.save";
  return message("a file of another kind: text that starts with ",
                 quote(text.substr(0, std::min(text.find_first_of("\r\n"), max_quoted))));
}

/// The names in the local headers near the start, and in the central directory near the end.
std::vector<std::string_view> archive_entry_names(std::string_view bytes) {
  std::vector<std::string_view> names;
  auto scan = [&](std::string_view part, std::string_view magic, size_t length_at, size_t name_at) {
    for (size_t at = part.find(magic); at < part.size() && at + name_at <= part.size();
         at = part.find(magic, at + 1))
      names.push_back(
          part.substr(at + name_at, static_cast<uint8_t>(part[at + length_at]) +
                                        256 * static_cast<uint8_t>(part[at + length_at + 1])));
  };
  size_t searched = std::min<size_t>(bytes.size(), file_kind_bytes);
  scan(bytes.substr(0, searched), "PK\x03\x04", 26, 30);
  scan(bytes.substr(bytes.size() - searched), "PK\x01\x02", 28, 46);
  return names;
}

} // namespace

std::string describe_foreign_format(std::string_view bytes) {
  if (is_tensorflow_protobuf(bytes)) return message("a TensorFlow graph; ", from_tensorflow);
  // Protobuf starts with these bytes, and may then hold any signature in its names or its data.
  if (bytes.starts_with('\x08') || bytes.starts_with('\x10')) {
    bool is_flatbuffer = holds_at(bytes, 1, "\0\0\0"sv);
    if (!is_flatbuffer) return {};
  }
  for (const auto &[offset, magic, name, next_step] : format_signatures)
    if (holds_at(bytes, offset, magic)) return message(name, "; ", next_step);
  if (bytes.starts_with("BM") && holds_at(bytes, 6, "\0\0\0\0"sv))
    return message("a BMP image; ", convert_image);
  if (is_pickle(bytes))
    return message("a Python pickle, such as an old PyTorch checkpoint; ", from_pytorch,
                   ", or save its arrays with numpy.savez");
  return is_plain_text(bytes) ? describe_text(trimmed_text(bytes)) : "";
}

std::string describe_zip(std::string_view bytes) {
  constexpr size_t max_quoted = 100;
  std::vector<std::string_view> names = archive_entry_names(bytes);
  auto ending_in = [&](std::string_view suffix) {
    auto name = std::ranges::find_if(names, [&](auto text) { return text.ends_with(suffix); });
    return name == names.end() ? "" : quote(name->substr(0, max_quoted));
  };
  auto has = [&](std::string_view suffix) { return !ending_in(suffix).empty(); };
  if (has("archive_format") || has("serialized_exported_program.json"))
    return "a PyTorch .pt2 archive";
  if (has("constants.pkl")) return message("a TorchScript archive; ", from_pytorch);
  if (has("data.pkl"))
    return message("a PyTorch checkpoint; ", from_pytorch,
                   ", or save its tensors as a .safetensors file");
  if (has("model.weights.h5"))
    return "a Keras model; write it with model.export(path, format=\"onnx\")";
  if (has("Manifest.json") || has("model.mil")) return "a zipped Core ML model";
  if (names.empty()) return "an empty zip archive";
  if (std::ranges::all_of(names, [](auto name) { return name.ends_with(".npy"); }))
    return "a .npz file of arrays";
  return message("a zip archive that holds ", ending_in(has(".onnx") ? ".onnx" : ""),
                 "; unpack it with `unzip`");
}

} // namespace sartor
