#include "compiler/pipeline.h"

#include "cpu/backend.h"
#include "graph/rewrite.h"
#include "graph/rules.h"
#include "graph/text.h"
#include "passes/passes.h"
#include "reference/interpreter.h"
#include "runtime/engine.h"
#include "runtime/machine.h"

namespace sartor {
namespace {

/// The values that `options` give to symbols, directly or through the shape of a constant.
Bindings pinned_symbols(const Graph &graph, const CompileOptions &options) {
  std::vector<Port> inputs = graph.inputs();
  Shape symbols;
  for (const Port &input : inputs)
    for (const Dim &size : input.type.shape)
      if (!size.is_constant() && !contains(symbols, size)) symbols.push_back(size);
  for (const auto &[name, value] : options.dims) {
    if (name.empty() || !contains(symbols, Dim(name)))
      fail("unknown symbol ", quote(name), ": expected one of ", symbols);
    if (value < 0) fail("the symbol ", quote(name), " must be 0 or more, got ", value);
  }
  Bindings pinned = options.dims;
  for (const auto &[name, array] : options.constants)
    bind_input(find_input(inputs, name), array, pinned);
  return pinned;
}

} // namespace

Graph specialize(const Graph &source, const CompileOptions &options) {
  if (source.outputs().empty()) fail("expected a graph with an output, got one with none");
  expect_choice("optimize", to_text(options.optimize), {"0", "1"});
  Bindings pinned = pinned_symbols(source, options);
  Graph graph;
  TensorMap map;
  for (const Node &node : body_of(source).nodes()) {
    auto input = node.as<ops::Input>();
    if (const Array *value = input ? options.constants.find(input->name) : nullptr)
      map[id_of(node.result())] = graph.constant(*value);
    else
      replay(node, graph, map, pinned);
  }
  remove_dead_code(graph);
  return graph;
}

std::vector<Pass> cpu_passes(int optimize) {
  std::vector<Pass> passes;
  passes.push_back({"decompose", [](const Graph &graph) { decompose(graph, cpu::has_generator); }});
  passes.push_back({"simplify", simplify});
  if (optimize > 0)
    passes.push_back({"recognize", [](const Graph &graph) {
                        recognize(graph);
                        decompose(graph, cpu::has_generator);
                      }});
  passes.push_back({"channels-last", keep_channels_last});
  if (optimize > 0) passes.push_back({"fold-channel-scales", fold_channel_scales});
  passes.push_back({"pad-shallow-convolutions", pad_shallow_convolutions});
  passes.push_back({"stitch", [optimize](const Graph &graph) { stitch(graph, optimize > 0); }});
  return passes;
}

Executable build_executable(const Graph &source, const CompileOptions &options) {
  cpu::Target target = cpu::find_target(options.cpu);
  Graph graph = specialize(source, options);
  // Debian's LLVM has no assertions, so the tests set this.
  bool verifies = std::getenv("SARTOR_VERIFY") != nullptr;
  for (const Pass &pass : cpu_passes(options.optimize)) {
    pass.run(graph);
    if (verifies) in_context(message("internal error after ", pass.name), [&] { verify(graph); });
  }
  return cpu::lower(graph, target);
}

Program compile(const Graph &graph, const CompileOptions &options, const LaunchObserver &observer) {
  expect_choice("device", options.device, {"cpu", "reference"});
  // Constants are folded in the mode in which a run would compute them.
  StandardFloatMode float_mode;
  if (options.device == "reference") return Program(make_interpreter(specialize(graph, options)));
  return Program(load_executable(build_executable(graph, options), options.threads, observer));
}

Program compile(const Graph &graph, const CompileOptions &options) {
  return compile(graph, options, {});
}

} // namespace sartor
