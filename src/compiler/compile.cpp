// Checks the compile options, picks the back ends, and compiles each function of a graph.
#include "compiler/compile.h"

#include "backend/cpu/backend.h"
#include "backend/gpu/backend.h"
#include "compiler/cache/cache.h"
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

/// Compiles for each of `targets`, and loads the code for the CPU of `code`.
VariantBuilder compiling_builder(const std::vector<cpu::Target> &targets,
                                 const SharedBackend &accelerator, const ProgramCode &code,
                                 const CompileOptions &given, const SharedPool &pool,
                                 const LaunchObserver &observer) {
  CompileOptions shared{.optimize = given.optimize,
                        .winograd = given.winograd,
                        .quantize_activations = given.quantize_activations,
                        .gpu = accelerator ? accelerator->target_key() : "",
                        .cpu_fallback = given.cpu_fallback,
                        .precision = given.precision};
  return [=, cache = CompileCache(given, pool)](const Graph &graph) {
    Variant variant;
    for (const cpu::Target &target : targets) {
      Backends backends = backends_for(target, accelerator, shared);
      CompileOptions options = shared;
      options.cpu = (accelerator ? backends.fallback : backends.device)->target_key();
      const Executable &executable =
          variant.executables.emplace_back(cache.find_or_build(graph, options, [&] {
            Graph own = &target == &targets.back() ? graph : copy_graph(graph);
            return build_executable(own, backends, options.optimize, options.cpu_fallback);
          }));
      if (target.name == code.cpu)
        variant.engine = in_phase("load-executable", [&] {
          return load_executable(executable, pool, observer, code.gpu);
        });
    }
    return variant;
  };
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

Program compile(const Graph &graph, const CompileOptions &options, const LaunchObserver &observer) {
  expect_choice("optimize", to_text(options.optimize), {"0", "1"});
  expect_choice("precision", options.precision, {"exact", "fast"});
  std::vector<cpu::Target> targets = cpu::targets_for(options);
  ProgramCode code{.threads = 1, .device = options.device};
  SharedBackend accelerator = open_accelerator(options, code);
  VariantBuilder builder = interpreted_variant;
  if (options.device != "reference") {
    SharedPool pool = make_thread_pool(options.threads);
    code.threads = pool->get().threads();
    for (const cpu::Target &target : targets) code.cpus.push_back(target.name);
    // A program with no code for this machine can still be saved.
    auto own = std::ranges::find_if(targets, &cpu::Target::runs_here);
    code.cpu = own == targets.end() ? targets[0].name : own->name;
    builder = compiling_builder(targets, accelerator, code, options, pool, observer);
  }
  code.precision = options.precision;
  code.fixed_state = fixed_state_of(graph);
  Pins pins = pins_for(graph, options.dims, options.constants);
  pins.delegate = options.delegate;
  return with_checked_weights(graph, [&] {
    // The interpreter reads the graph's own weights in each run.
    if (options.device == "reference") copy_into_memory(mapped_files_of(graph));
    for (const std::string &name : runnable_functions(graph))
      code.functions.push_back(compile_function(graph, name, pins, builder));
    return Program(std::make_shared<ProgramState>(std::move(code), unmapped(variables_of(graph))));
  });
}

Program compile(const Graph &graph, const CompileOptions &options) {
  return compile(graph, options, {});
}

} // namespace sartor
