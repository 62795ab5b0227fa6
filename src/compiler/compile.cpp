// Checks the compile options, picks the back ends, and compiles each function of a graph.
#include "compiler/compile.h"

#include "backend/cpu/backend.h"
#include "backend/gpu/backend.h"
#include "compiler/cache/cache.h"
#include "compiler/cache/cache_key.h"
#include "compiler/cache/loaded_model.h"
#include "compiler/graph_files.h"
#include "compiler/pipeline.h"
#include "compiler/specialize.h"
#include "compiler/variants.h"
#include "graph/rules.h"
#include "reference/interpreter.h"
#include "runtime/device/cpu/machine.h"
#include "runtime/device/vulkan/description.h"
#include "support/phase_timer.h"

namespace sartor {
namespace {

namespace cpu = codegen::cpu;
using SharedBackend = std::shared_ptr<const codegen::Backend>;

struct Accelerator {
  /// Whether the `device` option names it.
  bool (*is_named_by)(std::string_view device);
  SharedBackend (*open)(const CompileOptions &options, ProgramCode &code);
};

/// Every back end but the CPU's is registered here.
constexpr std::array accelerators{Accelerator{vulkan::is_gpu_name, codegen::gpu::open_backend}};

/// Null for the CPU and the reference interpreter.
SharedBackend open_accelerator(const CompileOptions &options, ProgramCode &code) {
  for (const Accelerator &accelerator : accelerators)
    if (accelerator.is_named_by(options.device)) return accelerator.open(options, code);
  expect_choice("device", options.device, {"cpu", "reference", "vulkan"});
  if (options.gpu != "native")
    fail("expected the device vulkan for the gpu ", quote(options.gpu), ", got ",
         quote(options.device));
  return nullptr;
}

Backends backends_for(const cpu::Target &target, const SharedBackend &accelerator,
                      const CompileOptions &options) {
  if (!accelerator) return {cpu::make_backend(target, options)};
  return {accelerator, cpu::make_backend(target, {.optimize = 0})};
}

/// Compiles variants for each of a program's CPUs, and loads the code for the one that runs.
class Toolchain {
public:
  Toolchain(const std::vector<cpu::Target> &targets, const SharedBackend &accelerator,
            const ProgramCode &code, const CompileOptions &given, const SharedPool &pool,
            LaunchObserver observer, const std::shared_ptr<PostponedStores> &postponed)
      : cache(given, pool, postponed),
        own_(std::ranges::find(code.cpus, code.cpu) - code.cpus.begin()), gpu_(code.gpu),
        pool_(pool), observer_(std::move(observer)) {
    CompileOptions shared{.optimize = given.optimize,
                          .winograd = given.winograd,
                          .quantize_activations = given.quantize_activations,
                          .gpu = accelerator ? accelerator->target_key() : "",
                          .cpu_fallback = given.cpu_fallback,
                          .precision = given.precision};
    for (const cpu::Target &target : targets) {
      const Backends &backends = backends_.emplace_back(backends_for(target, accelerator, shared));
      options.emplace_back(shared).cpu =
          (accelerator ? backends.fallback : backends.device)->target_key();
    }
  }

  /// `keys`, if set, receives the keys of the executables that went through the cache.
  Variant build(const Graph &graph, std::vector<std::string> *keys) const {
    Variant variant;
    for (size_t i = 0; i < backends_.size(); ++i) {
      auto lower = [&](bool is_whole) {
        Graph own = is_whole && i + 1 == backends_.size() ? graph : copy_graph(graph);
        return build_executable(own, backends_[i], options[i].optimize, options[i].cpu_fallback,
                                nullptr, is_whole);
      };
      if (!cache.folder().create()) {
        variant.executables.push_back(lower(true));
        continue;
      }
      std::string key = in_phase("cache-key", [&] { return executable_key(graph, options[i]); });
      variant.executables.push_back(
          cache.find_or_build(key, {[&] { return lower(true); }, [&] { return lower(false); }}));
      if (keys) keys->push_back(key);
    }
    load(variant);
    return variant;
  }

  void load(Variant &variant) const {
    PhaseTimer timer("load-executable");
    variant.engine = load_executable(variant.executables.at(own_), pool_, observer_, gpu_);
  }

  CompileCache cache;
  /// For each CPU, the options that its code depends on.
  std::vector<CompileOptions> options;

private:
  std::vector<Backends> backends_;
  size_t own_;
  hal::Device *gpu_;
  SharedPool pool_;
  LaunchObserver observer_;
};

/// `keys` is as in `Toolchain::build`, for as long as it lives.
VariantBuilder compiling_builder(const Toolchain &toolchain,
                                 const std::weak_ptr<std::vector<std::string>> &keys = {}) {
  return [=](const Graph &graph) { return toolchain.build(graph, keys.lock().get()); };
}

Program compile_functions(const Graph &graph, ProgramCode code, const Pins &pins,
                          const VariantBuilder &builder) {
  code.fixed_state = fixed_state_of(graph);
  return with_checked_weights(graph, [&] {
    // The interpreter reads the graph's own weights in each run.
    if (code.device == "reference") copy_into_memory(mapped_files_of(graph));
    for (const std::string &name : runnable_functions(graph))
      code.functions.push_back(compile_function(graph, name, pins, builder));
    return Program(std::make_shared<ProgramState>(std::move(code), unmapped(variables_of(graph))));
  });
}

Program restore_program(Package cached, const std::shared_ptr<const LoadedModel> &model,
                        ProgramCode code, const Pins &pins, const Toolchain &toolchain) {
  code.fixed_state = cached.fixed_state;
  for (Package::Entry &function : cached.functions) {
    for (Variant &variant : function.variants) toolchain.load(variant);
    code.functions.push_back(restore_function(std::move(function), cached.variables, model, pins,
                                              compiling_builder(toolchain)));
  }
  return Program(std::make_shared<ProgramState>(std::move(code), cached.variables));
}

/// Looks the program up by its model, so that a lazy graph need not be imported.
Program compile_loaded_model(const Graph &graph, const std::shared_ptr<const LoadedModel> &model,
                             const ProgramCode &code, const Pins &pins,
                             const Toolchain &toolchain) {
  std::string key = program_key(model->id(), pins, toolchain.options);
  if (std::optional<Package> cached = toolchain.cache.find_program(key))
    return restore_program(std::move(*cached), model, code, pins, toolchain);
  auto keys = std::make_shared<std::vector<std::string>>();
  Program program = compile_functions(graph, code, pins, compiling_builder(toolchain, keys));
  const ProgramCode &compiled = ProgramState::of(program).code;
  Package package{code.cpus, {}, variables_of(graph), compiled.fixed_state};
  for (const auto &function : compiled.functions) {
    // Its first run will import the model in any case.
    if (function->variants().empty()) return program;
    package.functions.push_back({function->name, function->signature, function->variants()});
  }
  toolchain.cache.store_program(key, std::move(package), *keys);
  return program;
}

Variant interpreted_variant(const Graph &graph) {
  widen_float16(graph);
  return {{}, {}, make_interpreter(graph)};
}

Backends first_backends(const CompileOptions &options) {
  ProgramCode unused{.threads = 1};
  SharedBackend accelerator = open_accelerator(options, unused);
  return backends_for(cpu::targets_for(options)[0], accelerator, options);
}

} // namespace

std::vector<Pass> passes_of(const CompileOptions &options) {
  return passes_for(first_backends(options), options.optimize);
}

std::string kernel_ir_of(const Graph &graph, const CompileOptions &options) {
  std::string ir;
  build_executable(graph, first_backends(options), options.optimize, options.cpu_fallback, &ir);
  return ir;
}

Program compile(const Graph &graph, const CompileOptions &options, const LaunchObserver &observer,
                const std::shared_ptr<PostponedStores> &postponed) {
  expect_choice("optimize", to_text(options.optimize), {"0", "1"});
  expect_choice("precision", options.precision, {"exact", "fast"});
  std::vector<cpu::Target> targets = cpu::targets_for(options);
  ProgramCode code{.threads = 1, .device = options.device};
  SharedBackend accelerator = open_accelerator(options, code);
  code.precision = options.precision;
  Pins pins = pins_for(graph, options.dims, options.constants);
  pins.delegate = options.delegate;
  if (options.device == "reference")
    return compile_functions(graph, code, pins, interpreted_variant);

  SharedPool pool = make_thread_pool(options.threads);
  code.threads = pool->get().threads();
  for (const cpu::Target &target : targets) code.cpus.push_back(target.name);
  // A program with no code for this machine can still be saved.
  auto own = std::ranges::find_if(targets, &cpu::Target::runs_here);
  code.cpu = own == targets.end() ? targets[0].name : own->name;
  Toolchain toolchain(targets, accelerator, code, options, pool, observer, postponed);
  std::shared_ptr<const LoadedModel> model = LoadedModel::of(graph);
  if (!model || !toolchain.cache.folder().create())
    return compile_functions(graph, code, pins, compiling_builder(toolchain));
  return with_mapped_files(model->files(), [&] {
    Program program = compile_loaded_model(graph, model, code, pins, toolchain);
    model->remember(toolchain.cache.folder());
    return program;
  });
}

Program compile(const Graph &graph, const CompileOptions &options) {
  return compile(graph, options, {});
}

} // namespace sartor
