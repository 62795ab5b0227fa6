// Detects a model's format from its content, and calls that format's importer.
#include "compiler/load.h"

#include "compiler/cache/loaded_model.h"
#include "export/writers.h"
#include "graph/builder.h"
#include "import/coreml/importer.h"
#include "import/decoder/graphs.h"
#include "import/onnx/importer.h"
#include "import/torch/importer.h"
#include "npu/import/importer.h"
#include "npu/tosa/dialect/text.h"
#include "npu/tosa/file.h"
#include "runtime/device/cpu/machine.h"
#include "support/io/file_kind.h"
#include "support/io/input_file.h"
#include "support/io/mapped_file.h"
#include "support/message.h"
#include "support/phase_timer.h"

namespace sartor {
namespace {

bool is_folder(const std::filesystem::path &path) {
  std::error_code absent;
  return std::filesystem::is_directory(path, absent);
}

FileKind kind_at(const std::filesystem::path &path) {
  return is_folder(path) ? FileKind::unknown
                         : file_kind(InputFile(path).read_start(file_kind_bytes).view);
}

bool is_tosa(FileKind kind) { return kind == FileKind::tosa || kind == FileKind::tosa_mlir; }

/// Empty for a file that is neither a .tosa nor TOSA MLIR.
std::optional<tosa::Module> read_tosa(const SharedBytes &bytes) {
  FileKind kind = file_kind(bytes.view);
  if (!is_tosa(kind)) return std::nullopt;
  return kind == FileKind::tosa ? tosa::read_file(bytes) : tosa::read_text(bytes.view);
}

Graph load_model(const SharedBytes &bytes, const std::filesystem::path &path,
                 const CustomOperators &custom, const ImportOptions &options) {
  if (std::optional<tosa::Module> module = read_tosa(bytes))
    return tosa::import_module({std::move(*module), custom});
  if (std::optional<torch::Archive> archive = torch::read_archive(bytes))
    return torch::import_archive(*archive);
  if (std::optional<coreml::Model> model = coreml::read_file(bytes, path))
    return coreml::import_model(std::move(*model), options);
  FileKind kind = file_kind(bytes.view);
  if (kind == FileKind::gguf) return decoder::logits_graph(decoder::read_gguf(bytes, path));
  if (kind == FileKind::saved_graph) return read_saved_graph(bytes.view, path);
  if (kind != FileKind::unknown)
    fail("expected an ONNX, .pt2, GGUF, Core ML or TOSA model, or a saved graph, got ",
         describe_file(bytes.view),
         kind == FileKind::npy || kind == FileKind::png || kind == FileKind::jpeg
             ? "; give it as an input, beside a model"
             : "");
  return onnx::import_model(bytes, path);
}

Graph load_folder(const std::filesystem::path &path, const ImportOptions &options) {
  if (std::optional<coreml::Model> model = coreml::read_folder(path))
    return coreml::import_model(std::move(*model), options);
  if (!decoder::is_hugging_face_folder(path))
    fail("expected a file, a Hugging Face folder with a config.json, a .mlpackage with a "
         "Manifest.json or a .mlmodelc with a model.mil, got a folder with none of these",
         decoder::folder_advice(path));
  return decoder::logits_graph(decoder::read_hugging_face(path));
}

ModelRequest request_for(const std::filesystem::path &path, bool is_folder,
                         const CustomOperators &custom, const ImportOptions &options) {
  auto import = [=](const SharedBytes &bytes) {
    PhaseTimer timer("import");
    StandardFloatMode float_mode;
    Graph graph = is_folder ? load_folder(path, options) : load_model(bytes, path, custom, options);
    // A deferred model is imported again for each variant, possibly during a program's run, so it
    // must not depend on mapped files.
    if (expansion_of(graph)) copy_into_memory(MappedFileScope::current()->files());
    return graph;
  };
  return {path, message(is_folder, options.round_float16), [] { return SharedBytes(); }, import};
}

ModelRequest request_at(const std::filesystem::path &path, const CustomOperators &custom,
                        const ImportOptions &options) {
  if (is_folder(path)) return request_for(path, true, custom, options);
  ModelRequest request = request_for(path, false, custom, options);
  // The readers of these formats verify their bytes first and then trust them, which needs
  // bytes that cannot change.
  FileKind kind = kind_at(path);
  bool is_read = is_tosa(kind) || kind == FileKind::saved_graph || kind == FileKind::mil_text;
  request.read = [=] { return is_read ? InputFile(path).read_all() : map_file(path); };
  // A saved graph's own name chooses its weight file, and a split GGUF model's its other parts.
  if (kind == FileKind::saved_graph || kind == FileKind::gguf) request.settings += path.filename();
  return request;
}

/// It is off where SARTOR_CACHE_MB is malformed, which `compile` reports.
CacheFolder default_cache() {
  try {
    return CacheFolder(std::filesystem::path());
  } catch (const Error &) {
    return {};
  }
}

} // namespace

Graph load_request(const ModelRequest &request, bool may_use_cache) {
  if (CacheFolder cache = may_use_cache ? default_cache() : CacheFolder(); !cache.is_off())
    return load_through_cache(request, cache);
  return with_mapped_files({}, [&] { return request.import(request.read()); });
}

bool is_package(const std::filesystem::path &path) {
  return in_context(path.string(), [&] { return kind_at(path) == FileKind::package; });
}

std::optional<tosa::Module> load_tosa(const std::filesystem::path &path) {
  return in_context(path.string(), [&] {
    return is_tosa(kind_at(path)) ? read_tosa(InputFile(path).read_all()) : std::nullopt;
  });
}

Graph load_uncached(const std::filesystem::path &path, const ImportOptions &options) {
  return in_context(path.string(),
                    [&] { return load_request(request_at(path, {}, options), false); });
}

// Custom operators are code, which the cache cannot tell apart.

Graph load(const std::filesystem::path &path, const CustomOperators &custom,
           const ImportOptions &options) {
  return in_context(path.string(), [&] {
    return load_request(request_at(path, custom, options), custom.empty());
  });
}

Graph load(std::span<const std::byte> bytes, const CustomOperators &custom,
           const ImportOptions &options) {
  ModelRequest request = request_for({}, false, custom, options);
  request.read = [bytes] {
    return copy_bytes({reinterpret_cast<const char *>(bytes.data()), bytes.size()});
  };
  return load_request(request, custom.empty());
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
