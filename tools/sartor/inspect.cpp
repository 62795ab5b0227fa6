// `sartor inspect`: one report, which is printed as text or as JSON, or goes into a page.
#include "compiler/compile.h"
#include "compiler/graph_files.h"
#include "compiler/specialize.h"
#include "graph/rules.h"
#include "npu/partition/multiply_adds.h"
#include "passes/passes.h"
#include "runtime/exec/size_values.h"
#include "runtime/memory/arena.h"
#include "runtime/state/program_state.h"
#include "sartor/page.h"
#include "sartor/source_nodes.h"
#include "sartor/targets.h"
#include "support/io/atomic_file.h"
#include "support/suggestion.h"

#include <iomanip>
#include <iostream>
#include <nlohmann/json.hpp>

namespace sartor::cli {
namespace {

using Json = nlohmann::ordered_json;

std::string text_after(const std::string &stage, const Subject &subject) {
  std::vector<Pass> passes = passes_of(subject.options);
  std::vector<std::string> stages{"import", "specialize"};
  for (const Pass &pass : passes) stages.emplace_back(pass.name);
  if (!contains(stages, stage))
    fail("the stage must be one of ", join(stages), ", got ", quote(stage),
         suggestion(stage, stages));
  if (stage == stages[0]) return subject.graph.str();
  Graph graph = specialize(subject.graph);
  for (size_t i = 0; stages[i + 1] != stage; ++i) passes[i].run(graph);
  return graph.str();
}

Json ports_of(const std::vector<Port> &ports) {
  Json types = Json::object();
  for (const Port &port : ports) types[port.name] = port.type.str();
  return types;
}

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
  for (const Node &node : body_of(graph).nodes()) counts[node.source_loc()] += multiply_adds(node);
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

Json kernels_of(const Program &program, const std::vector<SourceNode> &nodes) {
  std::set<std::string, std::less<>> source_locs;
  for (const SourceNode &node : nodes) source_locs.insert(node.source_loc);
  Json kernels = Json::array();
  for (const auto &[label, device, reason] : program.placement()) {
    // A region may take several launches.
    if (!kernels.empty() && kernels.back()["kernel"] == label) continue;
    kernels.push_back(
        {{"kernel", label}, {"device", device}, {"nodes", source_locs_in(label, source_locs)}});
    if (!reason.empty()) kernels.back()["reason"] = reason;
  }
  return kernels;
}

Json report_on(const Subject &subject, const Program &program) {
  const Graph &graph = subject.graph;
  std::vector<SourceNode> nodes = source_nodes(graph);
  std::map<std::string, int64_t> ops, products = multiply_adds_of(subject);
  int64_t parameters = 0, parameter_bytes = 0, total = 0;
  count_parameters(body_of(graph), parameters, parameter_bytes);
  for (const auto &[source_loc, count] : products) total += count;
  Json listed = Json::array();
  for (const SourceNode &node : nodes) {
    if (node.op != "input" && node.op != "output" && node.op != "variable") ++ops[node.op];
    Json results = Json::array();
    for (const auto &[tensor, names] : node.results)
      results.push_back({{"name", names.empty() ? "" : names[0]}, {"type", tensor.type().str()}});
    listed.push_back({{"node", node.source_loc},
                      {"op", node.op},
                      {"sources", node.sources},
                      {"results", results},
                      {"multiply_adds", products[node.source_loc]}});
  }
  return {{"inputs", ports_of(joined(graph.inputs(), graph.default_inputs()))},
          {"outputs", ports_of(graph.outputs())},
          {"variables", ports_of(graph.variables())},
          {"ops", ops},
          {"parameters", parameters},
          {"parameter_bytes", parameter_bytes},
          {"sizes", subject.sizes},
          {"multiply_adds", total},
          {"arena_bytes", arena_bytes(program, subject.sizes)},
          {"device", program.device()},
          {"kernels", kernels_of(program, nodes)},
          {"nodes", listed}};
}

Json target_report(const Subject &subject, const TargetOptions &target) {
  ExportOptions options{.dims = subject.sizes, .target = target};
  Json violations = Json::array(), offloaded = Json::array();
  for (Violation violation : check_graph(subject.graph, options).violations) {
    std::string node = std::exchange(violation.node, "");
    violations.push_back({{"node", node}, {"message", violation.str()}});
  }
  Partition partition = partition_graph(subject.graph, options);
  for (const Region &region : partition.regions)
    offloaded.push_back({{"region", region.name}, {"nodes", region.nodes}});
  return {{"name", partition.target}, {"violations", violations}, {"regions", offloaded}};
}

void print_report(const Json &report) {
  auto line = [](const char *heading) -> std::ostream & {
    return std::cout << std::left << std::setw(15) << heading;
  };
  auto megabytes = [&](const char *key) {
    return message(std::round(report[key].get<double>() / 1e4) / 100, " MB");
  };
  for (const char *kind : {"input", "output", "variable"})
    for (const auto &[name, type] : report[message(kind, "s")].items())
      line(kind) << quote(name) << ' ' << type.get<std::string>() << '\n';
  std::vector<std::string> ops, sizes;
  for (const auto &[op, count] : report["ops"].items())
    ops.push_back(message(count.get<int64_t>(), " ", op));
  for (const auto &[name, size] : report["sizes"].items())
    sizes.push_back(message(Dim(name), "=", size.get<int64_t>()));
  std::string at = sizes.empty() ? "" : " at " + join(sizes);
  line("ops") << join(ops) << '\n';
  line("parameters") << report["parameters"] << ", in " << megabytes("parameter_bytes") << '\n';
  line("multiply-adds") << report["multiply_adds"] << at << '\n';
  line("arena") << megabytes("arena_bytes") << at << '\n';
  line("kernels") << report["kernels"].size() << '\n';
  for (const Json &kernel : report["kernels"]) {
    std::cout << "  " << kernel["device"].get<std::string>() << "  "
              << kernel["kernel"].get<std::string>() << '\n';
    if (kernel.contains("reason"))
      std::cout << "    since " << kernel["reason"].get<std::string>() << '\n';
  }
  if (!report.contains("target")) return;
  const Json &target = report["target"];
  line("target") << target["name"].get<std::string>() << ": regions " << target["regions"].size()
                 << ", violations " << target["violations"].size() << '\n';
  for (const Json &violation : target["violations"])
    std::cout << "  " << violation["node"].get<std::string>() << ": "
              << violation["message"].get<std::string>() << '\n';
}

/// The page includes each kernel's time, or else the reason why the model failed to run.
void write_page(Json report, const Subject &subject, ModelArguments arguments) {
  report["model"] = std::filesystem::path(arguments.model).filename().string();
  arguments.profile = true;
  arguments.function = main_function;
  auto open = [&](const LaunchObserver &observer, const Lap &) {
    return compile(subject.graph, subject.options, observer);
  };
  try {
    report["profile"] = bench_report(open, arguments, &subject.inputs);
  } catch (const Error &error) {
    report["profile"] = {{"problem", error.what()}};
  }
  // Escaped, so that no name from the model can close the HTML element that holds the data.
  std::string data;
  for (char c : report.dump(-1, ' ', false, Json::error_handler_t::replace))
    data += c == '<' ? "\\u003c" : std::string(1, c);
  AtomicFile(arguments.output)
      .write([&](std::ostream &file) { file << page_before_report << data << page_after_report; })
      .commit();
}

} // namespace

void inspect_command(const ModelArguments &arguments) {
  expect_other_file(arguments);
  Graph model = load_model(arguments);
  in_context(arguments.model, [&] {
    Subject subject(model, arguments);
    if (!arguments.stage.empty()) {
      std::string text =
          with_checked_weights(model, [&] { return text_after(arguments.stage, subject); });
      return arguments.json ? print_json({{"stage", arguments.stage}, {"ir", text}})
                            : void(std::cout << text << '\n');
    }
    Program program = compile(subject.graph, subject.options);
    program.prepare(subject.inputs);
    Json report = report_on(subject, program);
    if (!arguments.target.name.empty()) report["target"] = target_report(subject, arguments.target);
    if (!arguments.output.empty()) write_page(report, subject, arguments);
    arguments.json ? print_json(report) : print_report(report);
  });
}

} // namespace sartor::cli
