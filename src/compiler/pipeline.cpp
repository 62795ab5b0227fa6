#include "compiler/pipeline.h"

#include "backend/cpu/backend.h"
#include "backend/gpu/backend.h"
#include "compiler/cache/cache.h"
#include "compiler/graph_files.h"
#include "compiler/specialize.h"
#include "compiler/variants.h"
#include "graph/rewrite.h"
#include "graph/rules.h"
#include "graph/text.h"
#include "passes/fusion/roles.h"
#include "passes/passes.h"
#include "reference/interpreter.h"
#include "runtime/device/cpu/machine.h"
#include "runtime/device/vulkan/device.h"
#include "runtime/state/program_state.h"

namespace sartor {

namespace {

namespace cpu = codegen::cpu;
namespace gpu = codegen::gpu;

/// `own` are a back end's, which come last before stitching. Without `kernels`, it has none for
/// small types. With `multiplies_float16`, its matmuls take float16 operands as they are.
std::vector<Pass> passes_for(int optimize, const std::optional<QuantizedKernels> &kernels,
                             const std::vector<Pass> &own, bool multiplies_float16 = false) {
  std::vector<Pass> passes{{"widen-float16", [=](const Graph &graph) {
                              widen_float16(graph,
                                            multiplies_float16 ? is_contraction_layer : nullptr);
                            }}};
  if (optimize > 0 && kernels)
    passes.push_back({"prepare-quantized", [=](const Graph &graph) {
                        prepare_quantized(graph, *kernels, cpu::has_generator);
                      }});
  passes.push_back({"decompose", [](const Graph &graph) { decompose(graph, cpu::has_generator); }});
  passes.push_back({"simplify", simplify});
  if (optimize > 0)
    passes.push_back({"recognize", [](const Graph &graph) {
                        recognize(graph);
                        decompose(graph, cpu::has_generator);
                      }});
  if (optimize > 0) passes.push_back({"prepare-attention", prepare_attention});
  passes.push_back({"channels-last", keep_channels_last});
  if (optimize > 0) {
    passes.push_back({"slice-pushdown", push_slices_down});
    passes.push_back({"extend-epilogues", extend_epilogues});
    passes.push_back({"fold-channel-scales", fold_channel_scales});
    passes.push_back({"split-tall-sums", split_tall_sums});
  }
  passes = joined(std::move(passes), own);
  passes.push_back({"pad-shallow-convolutions", pad_shallow_convolutions});
  passes.push_back({"stitch", [optimize](const Graph &graph) { stitch(graph, optimize > 0); }});
  return passes;
}

std::vector<Pass> cpu_passes(int optimize, const QuantizedKernels &kernels) {
  std::vector<Pass> own;
  if (optimize > 0)
    own.push_back({"narrow-activations",
                   [=](const Graph &graph) { pass_narrow_activations(graph, kernels.bytes); }});
  return passes_for(optimize, kernels, own);
}

std::vector<Pass> gpu_passes(int optimize, const gpu::Target &target, bool keeps_small_types) {
  std::vector<Pass> own{{"split-weights", [=](const Graph &graph) {
                           split_large_weights(graph, target.tensor_bytes);
                         }}};
  if (!keeps_small_types) return passes_for(optimize, {}, own);
  own.push_back({"read-half-operands", read_half_operands});
  auto expands_weights = [](const Node &product) {
    auto op = product.as<ops::Convolve>();
    return !op || op->groups == 1;
  };
  return passes_for(optimize, QuantizedKernels{DType::uint8, nullptr, expands_weights}, own,
                    target.matrix.has_value());
}

void run_passes(const Graph &graph, const std::vector<Pass> &passes) {
  // Debian's LLVM has no assertions, so the tests set this.
  bool verifies = std::getenv("SARTOR_VERIFY") != nullptr;
  for (const Pass &pass : passes) {
    pass.run(graph);
    if (verifies) in_context(message("internal error after ", pass.name), [&] { verify(graph); });
  }
}

// These are for targets that need not be this machine's. They use up a graph that `specialize`
// gave.

Executable build_for_gpu(const Graph &graph, const gpu::Target &target, const cpu::Target &host,
                         const CompileOptions &options) {
  auto attempt = [&](const Graph &own, bool keeps_small_types) {
    run_passes(own, gpu_passes(options.optimize, target, keeps_small_types));
    return gpu::lower(own, target, host, {options.optimize > 0, options.cpu_fallback});
  };
  std::optional<Executable> executable = attempt(copy_graph(graph), true);
  return executable ? *executable : attempt(graph, false).value();
}

Executable build_for_cpu(const Graph &graph, const cpu::Target &target,
                         const CompileOptions &options) {
  run_passes(graph, cpu_passes(options.optimize, cpu::quantized_kernels(target, options.winograd)));
  bool optimizes = options.optimize > 0;
  return cpu::lower(graph, target,
                    {.fusion_groups = optimizes,
                     .winograd = optimizes && options.winograd,
                     .quantize_activations = options.quantize_activations});
}

/// Each target once, the widest first.
std::vector<cpu::Target> targets_for(const CompileOptions &options) {
  if (!options.cpus.empty() && options.cpu != "native") fail("expected `cpu` or `cpus`, got both");
  std::vector<cpu::Target> targets;
  for (const std::string &name : options.cpus.empty() ? std::vector{options.cpu} : options.cpus) {
    cpu::Target target = cpu::find_target(name);
    auto same = std::ranges::find(targets, target.name, &cpu::Target::name);
    // A name promises code for every such CPU, where "native" may ask for more.
    if (same == targets.end())
      targets.push_back(target);
    else if (name != "native")
      *same = target;
  }
  std::ranges::stable_sort(targets, std::greater(), [](const cpu::Target &target) {
    return std::pair{target.vector_bytes, !target.extension.empty()};
  });
  return targets;
}

/// Opens the GPU for `code`. One that is named by its features need not be here.
gpu::Target choose_gpu(const CompileOptions &options, ProgramCode &code) {
  gpu::Target named = gpu::Target::named(options.gpu);
  code.device = options.device;
  try {
    code.gpu = &vulkan::Device::open(options.device);
  } catch (const Error &) {
    if (options.gpu == "native") throw;
    return named;
  }
  code.device = code.gpu->adapter.name;
  return options.gpu == "native" ? gpu::Target::of(code.gpu->adapter) : named;
}

/// Compiles for each of `targets`, and loads the code for the CPU of `code`.
BackEnd compiling_back_end(const std::vector<cpu::Target> &targets,
                           const std::optional<gpu::Target> &gpu, const ProgramCode &code,
                           const CompileOptions &given, const SharedPool &pool,
                           const LaunchObserver &observer) {
  CompileOptions shared{.optimize = given.optimize,
                        .winograd = given.winograd,
                        .quantize_activations = given.quantize_activations,
                        .gpu = gpu ? gpu->str() : "",
                        .cpu_fallback = given.cpu_fallback};
  return [=, cache = CompileCache(given, pool)](const Graph &graph) {
    Variant variant;
    for (const cpu::Target &target : targets) {
      CompileOptions options = shared;
      options.cpu = target.name + target.extension;
      const Executable &executable =
          variant.executables.emplace_back(cache.find_or_build(graph, options, [&] {
            Graph own = &target == &targets.back() ? graph : copy_graph(graph);
            return gpu ? build_for_gpu(own, *gpu, target, options)
                       : build_for_cpu(own, target, options);
          }));
      if (target.name == code.cpu)
        variant.engine = load_executable(executable, pool, observer, code.gpu);
    }
    return variant;
  };
}

} // namespace

std::vector<Pass> cpu_passes(int optimize) {
  return cpu_passes(optimize, cpu::quantized_kernels(cpu::find_target("x86-64-v3"), true));
}

std::vector<Pass> passes_of(const CompileOptions &options) {
  ProgramCode unused{.threads = 1};
  if (vulkan::is_gpu_name(options.device))
    return gpu_passes(options.optimize, choose_gpu(options, unused), true);
  return cpu_passes(options.optimize,
                    cpu::quantized_kernels(targets_for(options)[0], options.winograd));
}

Program compile(const Graph &graph, const CompileOptions &options, const LaunchObserver &observer) {
  bool is_for_gpu = vulkan::is_gpu_name(options.device);
  if (!is_for_gpu) expect_choice("device", options.device, {"cpu", "reference", "vulkan"});
  if (!is_for_gpu && options.gpu != "native")
    fail("expected the device vulkan for the gpu ", quote(options.gpu), ", got ",
         quote(options.device));
  expect_choice("optimize", to_text(options.optimize), {"0", "1"});
  std::vector<cpu::Target> targets = targets_for(options);
  ProgramCode code{.threads = 1, .device = options.device};
  BackEnd back_end = [](const Graph &variant) {
    widen_float16(variant);
    return Variant{{}, {}, make_interpreter(variant)};
  };
  if (options.device != "reference") {
    SharedPool pool = make_thread_pool(options.threads);
    code.threads = pool->get().threads();
    for (const cpu::Target &target : targets) code.cpus.push_back(target.name);
    // A program with no code for this machine can still be saved.
    auto own = std::ranges::find_if(targets, &cpu::Target::runs_here);
    code.cpu = own == targets.end() ? targets[0].name : own->name;
    std::optional<gpu::Target> gpu =
        is_for_gpu ? std::optional(choose_gpu(options, code)) : std::nullopt;
    back_end = compiling_back_end(targets, gpu, code, options, pool, observer);
  }
  code.fixed_state = fixed_state_of(graph);
  Pins pins = pins_for(graph, options.dims, options.constants);
  pins.delegate = options.delegate;
  return with_checked_weights(graph, [&] {
    // The interpreter reads the graph's own weights in each run.
    if (options.device == "reference") copy_into_memory(mapped_files_of(graph));
    for (const std::string &name : runnable_functions(graph))
      code.functions.push_back(compile_function(graph, name, pins, back_end));
    return Program(std::make_shared<ProgramState>(std::move(code), unmapped(variables_of(graph))));
  });
}

Program compile(const Graph &graph, const CompileOptions &options) {
  return compile(graph, options, {});
}

} // namespace sartor
