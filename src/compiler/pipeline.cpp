#include "compiler/pipeline.h"

#include "compiler/specialize.h"
#include "compiler/variants.h"
#include "cpu/backend.h"
#include "graph/rules.h"
#include "graph/text.h"
#include "passes/passes.h"
#include "reference/interpreter.h"
#include "runtime/program_state.h"
#include "runtime/thread_pool.h"

namespace sartor {

std::vector<Pass> cpu_passes(int optimize) {
  std::vector<Pass> passes;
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
  }
  passes.push_back({"pad-shallow-convolutions", pad_shallow_convolutions});
  passes.push_back({"stitch", [optimize](const Graph &graph) { stitch(graph, optimize > 0); }});
  return passes;
}

Executable build_executable(const Graph &graph, const CompileOptions &options) {
  cpu::Target target = cpu::find_target(options.cpu);
  // Debian's LLVM has no assertions, so the tests set this.
  bool verifies = std::getenv("SARTOR_VERIFY") != nullptr;
  for (const Pass &pass : cpu_passes(options.optimize)) {
    pass.run(graph);
    if (verifies) in_context(message("internal error after ", pass.name), [&] { verify(graph); });
  }
  bool optimizes = options.optimize > 0;
  return cpu::lower(graph, target,
                    {.chains = optimizes, .winograd = optimizes && options.winograd});
}

Program compile(const Graph &graph, const CompileOptions &options, const LaunchObserver &observer) {
  expect_choice("device", options.device, {"cpu", "reference"});
  expect_choice("optimize", to_text(options.optimize), {"0", "1"});
  cpu::find_target(options.cpu);
  bool interprets = options.device == "reference";
  std::shared_ptr<ThreadPool> pool = make_thread_pool(interprets ? 1 : options.threads);
  CompileOptions back_end{
      .optimize = options.optimize, .cpu = options.cpu, .winograd = options.winograd};
  BackEnd lower = [=](const Graph &variant) {
    return interprets ? make_interpreter(variant)
                      : load_executable(build_executable(variant, back_end), pool, observer);
  };
  Pins pins = pins_for(graph, options);
  std::vector<CompiledFunction> functions;
  for (const std::string &name : runnable_functions(graph))
    functions.emplace_back(name, compile_function(graph, name, pins, lower));
  return Program(
      std::make_shared<ProgramState>(std::move(functions), variables_of(graph), pool->threads()));
}

Program compile(const Graph &graph, const CompileOptions &options) {
  return compile(graph, options, {});
}

} // namespace sartor
