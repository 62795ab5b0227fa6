// Tells a model's format from its content, and hands it to the importer.
#include "compiler/load.h"

#include "base/file_kind.h"
#include "base/message.h"
#include "export/writers.h"
#include "import/coreml/importer.h"
#include "import/onnx/importer.h"
#include "import/tosa/importer.h"
#include "tosa/dialect/text.h"
#include "tosa/file.h"

namespace sartor {
namespace {

bool is_folder(const std::filesystem::path &path) {
  std::error_code absent;
  return std::filesystem::is_directory(path, absent);
}

Graph load_model(const SharedBytes &bytes, const std::filesystem::path &path,
                 const CustomOperators &custom, const ImportOptions &options) {
  if (std::optional<tosa::Module> module = read_tosa(bytes))
    return tosa::import_module({std::move(*module), custom});
  if (std::optional<coreml::Model> model = coreml::read_file(bytes, path))
    return coreml::import_model(std::move(*model), options);
  FileKind kind = file_kind(bytes.view);
  if (kind == FileKind::saved_graph) return read_saved_graph(bytes.view, path);
  if (kind != FileKind::unknown)
    fail("expected an ONNX model, a Core ML model, a TOSA model or a saved graph, got ",
         describe_kind(kind));
  return onnx::import_model(bytes, path);
}

} // namespace

std::optional<tosa::Module> read_tosa(const SharedBytes &bytes) {
  FileKind kind = file_kind(bytes.view);
  if (kind == FileKind::tosa) return tosa::read_file(bytes);
  return kind == FileKind::tosa_mlir ? std::optional(tosa::read_text(bytes.view)) : std::nullopt;
}

SharedBytes map_model(const std::filesystem::path &path) {
  return in_context(path.string(),
                    [&] { return is_folder(path) ? SharedBytes() : map_file(path); });
}

Graph load(const std::filesystem::path &path, const CustomOperators &custom,
           const ImportOptions &options) {
  return in_context(path.string(), [&] {
    if (is_folder(path)) return coreml::import_model(coreml::read_folder(path), options);
    return load_model(map_file(path), path, custom, options);
  });
}

Graph load(std::span<const std::byte> bytes, const CustomOperators &custom,
           const ImportOptions &options) {
  return load_model(copy_bytes({reinterpret_cast<const char *>(bytes.data()), bytes.size()}), {},
                    custom, options);
}

Graph load(const std::filesystem::path &path, const CustomOperators &custom) {
  return load(path, custom, {});
}
Graph load(std::span<const std::byte> bytes, const CustomOperators &custom) {
  return load(bytes, custom, {});
}
Graph load(const std::filesystem::path &path) { return load(path, {}); }
Graph load(std::span<const std::byte> bytes) { return load(bytes, {}); }

} // namespace sartor
