// Tells a model's format from its content, and hands it to the importer.
#include "compiler/load.h"

#include "base/file_kind.h"
#include "base/message.h"
#include "export/writers.h"
#include "import/onnx/importer.h"
#include "import/tosa/importer.h"
#include "tosa/dialect/text.h"
#include "tosa/file.h"

namespace sartor {
namespace {

Graph load_model(const SharedBytes &bytes, const std::filesystem::path &path,
                 const CustomOperators &custom) {
  if (std::optional<tosa::Module> module = read_tosa(bytes))
    return tosa::import_module({std::move(*module), custom});
  FileKind kind = file_kind(bytes.view);
  if (kind == FileKind::saved_graph) return read_saved_graph(bytes.view, path);
  if (kind != FileKind::unknown)
    fail("expected an ONNX model, a TOSA model or a saved graph, got ", describe_kind(kind));
  return onnx::import_model(bytes, path);
}

} // namespace

std::optional<tosa::Module> read_tosa(const SharedBytes &bytes) {
  FileKind kind = file_kind(bytes.view);
  if (kind == FileKind::tosa) return tosa::read_file(bytes);
  return kind == FileKind::tosa_mlir ? std::optional(tosa::read_text(bytes.view)) : std::nullopt;
}

Graph load(const std::filesystem::path &path, const CustomOperators &custom) {
  return in_context(path.string(), [&] { return load_model(map_file(path), path, custom); });
}

Graph load(std::span<const std::byte> bytes, const CustomOperators &custom) {
  return load_model(copy_bytes({reinterpret_cast<const char *>(bytes.data()), bytes.size()}), {},
                    custom);
}

Graph load(const std::filesystem::path &path) { return load(path, {}); }
Graph load(std::span<const std::byte> bytes) { return load(bytes, {}); }

} // namespace sartor
