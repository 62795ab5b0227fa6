#include "analysis/inspect.h"

#include "analysis/source_nodes.h"
#include "compiler/compile.h"
#include "compiler/graph_files.h"
#include "compiler/specialize.h"
#include "graph/rules.h"
#include "npu/partition/multiply_adds.h"
#include "passes/passes.h"
#include "runtime/exec/size_values.h"
#include "runtime/memory/arena.h"
#include "runtime/state/program_state.h"
#include "support/suggestion.h"

#include <set>

namespace sartor::analysis {
namespace {

/// Constants of more than one element, and variables, each once.
void count_parameters(const Block &block, int64_t &count, int64_t &bytes) {
  for (const Node &node : block.nodes()) {
    for (const Block &region : node.regions()) count_parameters(region, count, bytes);
    if (!node.is<ops::Constant>() && !node.is<ops::Variable>() && !node.is<ops::DefaultInput>())
      continue;
    for (const Attribute &attribute : node.args().attributes)
      if (const auto *array = std::get_if<Array>(&attribute);
          array && array->size() > 1 && array->dtype() != DType::int64) {
        count += array->size();
        bytes += array->byte_size();
      }
  }
}

/// The multiply-adds by source location, at the sizes of the inputs.
std::map<std::string, int64_t> multiply_adds_of(const Subject &subject) {
  Graph graph = specialize(subject.graph, pins_for(subject.graph, subject.sizes, {}));
  decompose(graph, [](const Node &node) { return node.is<ops::ConvTranspose>(); });
  std::map<std::string, int64_t> counts;
  for (const Node &node : body_of(graph).nodes())
    counts[node.source_loc().str()] += multiply_adds(node);
  return counts;
}

/// The arenas of the host and of a GPU together.
int64_t arena_bytes(const Program &program, const Bindings &bindings) {
  const Variant variant = ProgramState::of(program).function(main_function).variants().at(0);
  if (variant.executables.empty()) return 0;
  const plan::Plan &plan = *plan::GetPlan(variant.executables[0].plan.view.data());
  Symbols symbols;
  for (const auto &[name, size] : bindings) symbols.push_back({name, size});
  SizeValues sizes(plan);
  sizes.bind_inputs(symbols);
  std::map<plan::Device, std::vector<Arena::Block>> blocks;
  for (const plan::Buffer *buffer : *plan.buffers())
    if (buffer->storage() == plan::Storage::Arena)
      blocks[buffer->device()].push_back({std::max<int64_t>(sizes[buffer->bytes_size()], 0),
                                          buffer->first_use(), buffer->last_use()});
  int64_t total = 0;
  for (auto &[device, own] : blocks) {
    std::ranges::stable_sort(own, {}, &Arena::Block::first_use);
    Arena().place(own, [&](int64_t bytes) { return total += bytes, nullptr; });
  }
  return total;
}

std::vector<InspectedKernel> kernels_of(const Program &program,
                                        const std::vector<SourceNode> &nodes) {
  std::set<std::string> source_locs;
  for (const SourceNode &node : nodes) source_locs.insert(node.source_loc.str());
  std::vector<InspectedKernel> kernels;
  for (KernelPlacement &entry : program.placement()) {
    // A region may take several launches.
    if (!kernels.empty() && kernels.back().kernel == entry.kernel) continue;
    // `nodes` has no entries for gradients, or for the nodes in the body of a loop or a branch.
    std::erase_if(entry.nodes,
                  [&](const std::string &node) { return !source_locs.contains(node); });
    kernels.push_back({entry.kernel, entry.device, entry.reason, entry.nodes});
  }
  return kernels;
}

InspectedTarget target_report(const Subject &subject, const TargetOptions &target) {
  ExportOptions options{.dims = subject.sizes, .target = target};
  InspectedTarget report;
  report.violations = check_graph(subject.graph, options).violations;
  Partition partition = partition_graph(subject.graph, options);
  report.name = partition.target;
  for (const Region &region : partition.regions)
    report.regions.emplace_back(region.name, region.nodes);
  return report;
}

} // namespace

std::string ir_after(const std::string &stage, const Subject &subject) {
  std::vector<Pass> passes = passes_of(subject.options);
  std::vector<std::string> stages{"import", "specialize"};
  for (const Pass &pass : passes) stages.emplace_back(pass.name);
  stages.emplace_back("kernels");
  if (!contains(stages, stage))
    fail("the stage must be one of ", join(stages), ", got ", quote(stage),
         suggestion(stage, stages));
  if (stage == stages[0]) return subject.graph.str();
  Graph graph = specialize(subject.graph);
  if (stage == stages.back()) return kernel_ir_of(graph, subject.options);
  for (size_t i = 0; stages[i + 1] != stage; ++i) passes[i].run(graph);
  return graph.str();
}

Inspection inspect_subject(const Subject &subject, const TargetOptions &target) {
  const Graph &graph = subject.graph;
  Program program = compile(graph, subject.options);
  program.prepare(subject.inputs);
  Inspection report;
  report.inputs = joined(graph.inputs(), graph.default_inputs());
  report.outputs = graph.outputs();
  report.variables = graph.variables();
  report.sizes = subject.sizes;
  count_parameters(body_of(graph), report.parameters, report.parameter_bytes);
  std::map<std::string, int64_t> counts = multiply_adds_of(subject);
  for (const auto &[source_loc, count] : counts) report.multiply_adds += count;
  std::vector<SourceNode> nodes = source_nodes(graph);
  for (const SourceNode &node : nodes) {
    if (node.kind == SourceNode::Kind::op) ++report.ops[node.op];
    std::vector<Port> results;
    results.reserve(node.results.size());
    for (const auto &[tensor, names] : node.results)
      results.push_back({names.empty() ? "" : names[0], tensor.type()});
    std::string name = node.source_loc.str();
    report.nodes.push_back({name, node.op, node.sources, results, counts[name]});
  }
  report.arena_bytes = arena_bytes(program, subject.sizes);
  report.device = program.device();
  report.kernels = kernels_of(program, nodes);
  if (!target.name.empty()) report.target = target_report(subject, target);
  return report;
}

} // namespace sartor::analysis

sartor::Inspection sartor::inspect(const Graph &graph, const InspectOptions &options) {
  return with_checked_weights(graph, [&] {
    analysis::Subject subject(graph, options.function, options.compile, options.inputs);
    // This comes first, so that an unknown stage fails before the compile.
    std::string ir = options.stage.empty() ? "" : analysis::ir_after(options.stage, subject);
    Inspection report = analysis::inspect_subject(subject, options.target);
    report.ir = std::move(ir);
    return report;
  });
}
