#include "compiler/pipeline.h"

#include "compiler/cache.h"
#include "compiler/specialize.h"
#include "compiler/variants.h"
#include "cpu/backend.h"
#include "graph/rewrite.h"
#include "graph/rules.h"
#include "graph/text.h"
#include "passes/passes.h"
#include "reference/interpreter.h"
#include "runtime/machine.h"
#include "runtime/program_state.h"

namespace sartor {

namespace {

std::vector<Pass> cpu_passes(int optimize, const QuantizedKernels &kernels) {
  std::vector<Pass> passes;
  if (optimize > 0)
    passes.push_back({"prepare-quantized", [=](const Graph &graph) {
                        prepare_quantized(graph, kernels, cpu::has_generator);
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
    passes.push_back({"narrow", narrow_to_used_positions});
    passes.push_back({"extend-epilogues", extend_epilogues});
    passes.push_back({"fold-channel-scales", fold_channel_scales});
    passes.push_back({"split-tall-sums", split_tall_sums});
    passes.push_back({"narrow-activations",
                      [=](const Graph &graph) { pass_narrow_activations(graph, kernels.bytes); }});
  }
  passes.push_back({"pad-shallow-convolutions", pad_shallow_convolutions});
  passes.push_back({"stitch", [optimize](const Graph &graph) { stitch(graph, optimize > 0); }});
  return passes;
}

/// For a target that need not be this machine's. It uses up a graph that `specialize` gave.
Executable build_executable(const Graph &graph, const cpu::Target &target,
                            const CompileOptions &options) {
  // Debian's LLVM has no assertions, so the tests set this.
  bool verifies = std::getenv("SARTOR_VERIFY") != nullptr;
  for (const Pass &pass :
       cpu_passes(options.optimize, cpu::quantized_kernels(target, options.winograd))) {
    pass.run(graph);
    if (verifies) in_context(message("internal error after ", pass.name), [&] { verify(graph); });
  }
  bool optimizes = options.optimize > 0;
  return cpu::lower(graph, target,
                    {.chains = optimizes,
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

/// Compiles for each of `targets`, and loads the code for the one that is named `own`.
BackEnd cpu_back_end(const std::vector<cpu::Target> &targets, const std::string &own,
                     const CompileOptions &given, const SharedPool &pool,
                     const LaunchObserver &observer) {
  CompileOptions shared{.optimize = given.optimize,
                        .winograd = given.winograd,
                        .quantize_activations = given.quantize_activations};
  return [=, cache = CompileCache(given, pool)](const Graph &graph) {
    Variant variant;
    for (const cpu::Target &target : targets) {
      CompileOptions options = shared;
      options.cpu = target.name + target.extension;
      const Executable &executable =
          variant.executables.emplace_back(cache.find_or_build(graph, options, [&] {
            return build_executable(&target == &targets.back() ? graph : copy_graph(graph), target,
                                    options);
          }));
      if (target.name == own) variant.engine = load_executable(executable, pool, observer);
    }
    return variant;
  };
}

} // namespace

std::vector<Pass> cpu_passes(int optimize) {
  return cpu_passes(optimize, cpu::quantized_kernels(cpu::find_target("x86-64-v3"), true));
}

Program compile(const Graph &graph, const CompileOptions &options, const LaunchObserver &observer) {
  expect_choice("device", options.device, {"cpu", "reference"});
  expect_choice("optimize", to_text(options.optimize), {"0", "1"});
  std::vector<cpu::Target> targets = targets_for(options);
  ProgramCode code{.threads = 1};
  BackEnd back_end = [](const Graph &variant) {
    return Variant{{}, {}, make_interpreter(variant)};
  };
  if (options.device == "cpu") {
    SharedPool pool = make_thread_pool(options.threads);
    code.threads = pool->get().threads();
    for (const cpu::Target &target : targets) code.cpus.push_back(target.name);
    // A program with no code for this machine can still be saved.
    auto own = std::ranges::find_if(targets, &cpu::Target::runs_here);
    code.cpu = own == targets.end() ? targets[0].name : own->name;
    back_end = cpu_back_end(targets, code.cpu, options, pool, observer);
  }
  Pins pins = pins_for(graph, options.dims, options.constants);
  pins.delegate = options.delegate;
  for (const std::string &name : runnable_functions(graph))
    code.functions.push_back(compile_function(graph, name, pins, back_end));
  return Program(std::make_shared<ProgramState>(std::move(code), variables_of(graph)));
}

Program compile(const Graph &graph, const CompileOptions &options) {
  return compile(graph, options, {});
}

} // namespace sartor
