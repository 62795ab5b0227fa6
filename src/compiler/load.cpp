// Tells a model's format from its content, and hands it to the importer.
#include "base/file_kind.h"
#include "base/message.h"
#include "import/onnx/importer.h"

namespace sartor {
namespace {

Graph load_model(const SharedBytes &bytes, const std::filesystem::path &path) {
  if (FileKind kind = file_kind(bytes.view); kind != FileKind::unknown)
    fail("expected an ONNX model, got ", describe_kind(kind));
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
