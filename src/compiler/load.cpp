// Tells a model's format from its content, and hands it to the importer.
#include "base/file_kind.h"
#include "base/message.h"
#include "export/writers.h"
#include "import/onnx/importer.h"

namespace sartor {
namespace {

Graph load_model(const SharedBytes &bytes, const std::filesystem::path &path) {
  FileKind kind = file_kind(bytes.view);
  if (kind == FileKind::saved_graph) return read_saved_graph(bytes.view, path);
  if (kind != FileKind::unknown)
    fail("expected an ONNX model or a saved graph, got ", describe_kind(kind));
  return onnx::import_model(bytes, path);
}

} // namespace

Graph load(const std::filesystem::path &path) {
  return in_context(path.string(), [&] { return load_model(map_file(path), path); });
}

Graph load(std::span<const std::byte> bytes) {
  return load_model(copy_bytes({reinterpret_cast<const char *>(bytes.data()), bytes.size()}), {});
}

} // namespace sartor
