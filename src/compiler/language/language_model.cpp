// Compiles a language model's files into the program that `LanguageModel` runs.
#include "sartor/language_model.h"

#include "compiler/cache/loaded_model.h"
#include "compiler/compile.h"
#include "compiler/language/decoder_weights.h"
#include "compiler/language/exported/exported_decoder.h"
#include "compiler/load.h"
#include "graph/rules.h"
#include "import/decoder/export_folder.h"
#include "import/decoder/graphs.h"
#include "sartor/compile.h"
#include "support/io/file_kind.h"
#include "support/io/mapped_file.h"
#include "support/phase_timer.h"
#include "support/platform/fork_safety.h"

#include <future>

namespace sartor {
namespace {

constexpr int64_t max_cache_slots = 256;

struct CacheSize {
  int64_t slots, context;
};
// On a CPU only the part in use takes memory. Other devices hold the whole cache twice, and copy it
// in each step.
constexpr CacheSize default_cpu_cache{8, 32768}, default_device_cache{1, 4096};

/// `bytes` are those of the file at `path`, or empty for a folder.
decoder::Model read_decoder(const std::filesystem::path &path, const SharedBytes &bytes) {
  if (decoder::is_hugging_face_folder(path)) return decoder::read_hugging_face(path);
  std::error_code absent;
  if (std::filesystem::is_directory(path, absent))
    fail("expected a folder with a config.json, got one without", decoder::folder_advice(path));
  if (file_kind(bytes.view) != FileKind::gguf)
    fail("expected a GGUF file, a Hugging Face folder, an ONNX decoder or a package, got ",
         describe_file(bytes.view));
  return decoder::read_gguf(bytes, path);
}

StepSettings step_settings(const decoder::Model &model, const LanguageModelOptions &options) {
  int64_t limit = model.is_context_strict ? model.context : INT32_MAX;
  if (options.context < 0 || options.context > limit)
    fail("context must be from 1 to ", limit, ", got ", options.context);
  bool is_cpu = options.device.empty() || options.device == "cpu";
  CacheSize defaults = is_cpu ? default_cpu_cache : default_device_cache;
  int64_t slots = options.max_batch.value_or(defaults.slots);
  if (slots < 1 || slots > max_cache_slots)
    fail("max_batch must be from 1 to ", max_cache_slots, ", got ", slots);
  return {slots, options.context > 0 ? options.context : std::min(model.context, defaults.context),
          model.short_context, model.end_tokens, model.read_text_files()};
}

DType cache_dtype_for(const decoder::Model &model, const LanguageModelOptions &options) {
  if (!options.cache_dtype.empty()) {
    expect_choice("cache_dtype", options.cache_dtype, {"float32", "float16", "int8"});
    return parse_dtype(options.cache_dtype);
  }
  if (!options.weights.empty()) return DType::float16;
  auto is_quantized = [](const auto &entry) { return !entry.second.format.empty(); };
  return std::ranges::any_of(model.tensors, is_quantized) ? DType::float16 : DType::float32;
}

Graph exported_step_graph(const std::filesystem::path &file, const LanguageModelOptions &options) {
  PhaseTimer timer("import");
  exported::Decoder exported(file);
  const exported::Survey &survey = exported.survey;
  decoder::Model model = decoder::read_export_configs(file);
  if (model.context == 0) model.context = survey.table_positions.value_or(INT32_MAX);
  model.is_context_strict = survey.table_positions || survey.short_context > 0;
  model.short_context = survey.short_context;
  StepSettings settings = step_settings(model, options);
  settings.takes_one_token = survey.takes_one_token;
  if (!survey.batch_obstacle.empty()) {
    if (options.max_batch > 1)
      fail("max_batch must be 1 for a decoder ", survey.batch_obstacle, ", got ",
           *options.max_batch);
    settings.slots = 1;
  }
  if (!options.weights.empty() && survey.is_quantized)
    fail("expected float weights to quantise to ", options.weights,
         ", got quantised ones; leave out the option weights to run the model as it is");
  bool is_narrow = options.cache_dtype.empty() && (survey.is_quantized || survey.has_float16_cache);
  Graph graph =
      exported.step_graph(settings, is_narrow ? DType::float16 : cache_dtype_for(model, options));
  return options.weights.empty()
             ? graph
             : with_quantized_weights(graph, parse_dtype(options.weights), options.threads);
}

Program load_language_package(const std::filesystem::path &path,
                              const LanguageModelOptions &options) {
  const LanguageModelOptions defaults;
  auto refuse = [&](std::string_view name, const auto &value) {
    fail(path.string(), ": expected no ", name, " for a package, which is compiled already, got ",
         value);
  };
  auto expect_default = [&](std::string_view name, auto LanguageModelOptions::*field) {
    if (options.*field != defaults.*field) refuse(name, options.*field);
  };
  expect_default("context", &LanguageModelOptions::context);
  expect_default("weights", &LanguageModelOptions::weights);
  expect_default("cache_dtype", &LanguageModelOptions::cache_dtype);
  expect_default("precision", &LanguageModelOptions::precision);
  if (options.max_batch) refuse("max_batch", *options.max_batch);
  expect_default("cpus", &LanguageModelOptions::cpus);
  return load_program(path, {.threads = options.threads, .device = options.device});
}

ModelRequest decoder_request(const std::filesystem::path &path,
                             const LanguageModelOptions &options) {
  std::error_code absent;
  bool is_folder = std::filesystem::is_directory(path, absent);
  auto import = [=](const SharedBytes &bytes) {
    PhaseTimer timer("import");
    decoder::Model model = read_decoder(path, bytes);
    StepSettings settings = step_settings(model, options);
    DType cache_dtype = cache_dtype_for(model, options);
    if (!options.weights.empty())
      quantize_decoder_weights(model, parse_dtype(options.weights), options.threads);
    return decoder::step_graph(model, settings, cache_dtype);
  };
  // Every option that the import reads belongs here. A split model's name chooses its other parts.
  std::string settings =
      message("language model ", quote(is_folder ? "" : path.filename().string()), options.context,
              quote(options.weights), quote(options.cache_dtype), quote(options.device),
              options.max_batch ? to_text(*options.max_batch) : "");
  return {path, settings, [=] { return is_folder ? SharedBytes() : map_file(path); }, import};
}

Program step_program(const std::filesystem::path &path, const LanguageModelOptions &options,
                     const std::shared_ptr<PostponedStores> &stores) {
  if (is_package(path)) return load_language_package(path, options);
  if (!options.weights.empty()) expect_choice("weights", options.weights, {"int8", "int4"});
  Graph graph = in_context(path.string(), [&] {
    // The search lists folders, which the cache's records do not track.
    if (std::optional<std::filesystem::path> file = decoder::find_onnx_decoder(path))
      return with_mapped_files({}, [&] { return exported_step_graph(*file, options); });
    return load_request(decoder_request(path, options), options.cache);
  });
  return compile(graph,
                 {.threads = options.threads,
                  .device = options.device.empty() ? "cpu" : options.device,
                  .cpus = options.cpus,
                  .cache = options.cache,
                  .quantize_activations = true,
                  .precision = options.precision},
                 {}, stores);
}

/// A model's slots, and the thread that copies its weights into the compile cache meanwhile, which
/// would take about as long as the rest of a first load. Destroying it waits for that thread.
struct SlotsBeingStored {
  std::shared_ptr<KeyValueSlots> slots;
  PerProcess<std::future<void>> storing;
};

} // namespace

LanguageModel::LanguageModel(const std::filesystem::path &path,
                             const LanguageModelOptions &options) {
  auto stores = std::make_shared<PostponedStores>();
  slots_ = LanguageModel(step_program(path, options, stores)).slots_;
  if (stores->empty()) return;
  auto owner = std::make_shared<SlotsBeingStored>();
  owner->slots = slots_;
  owner->storing.get() =
      std::async(std::launch::async | std::launch::deferred, [all = std::move(*stores)] {
        for (const auto &store : all) store();
      });
  slots_ = {owner, slots_.get()};
}

} // namespace sartor
