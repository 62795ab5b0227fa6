// Tells a model's format from its content, and hands it to the importer.
#include "base/message.h"
#include "import/onnx/importer.h"

namespace sartor {
namespace {

/// Files that often stand where a model was meant.
void refuse_lookalikes(std::string_view bytes) {
  static constexpr std::pair<std::string_view, std::string_view> starts[] = {
      {"version https://git-lfs", "a Git LFS pointer; `git lfs pull` fetches the model"},
      {"<!DOCTYPE", "an HTML page"},
      {"<!doctype", "an HTML page"},
      {"<html", "an HTML page"},
      {"PK\x03\x04", "a zip archive, such as a PyTorch checkpoint or a .npz"},
      {"\x93NUMPY", "a .npy array"},
  };
  if (bytes.empty()) fail("expected an ONNX model, got an empty file");
  for (auto [start, description] : starts)
    if (bytes.starts_with(start)) fail("expected an ONNX model, got ", description);
}

Graph load_model(const SharedBytes &bytes, const std::filesystem::path &path) {
  refuse_lookalikes(bytes.view);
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
