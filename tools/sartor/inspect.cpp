// `sartor inspect`: one report, which is printed as text or as JSON, or goes into a page.
#include "analysis/inspect.h"

#include "compiler/compile.h"
#include "compiler/graph_files.h"
#include "sartor/models.h"
#include "sartor/page.h"
#include "support/io/atomic_file.h"
#include "support/message.h"

#include <iomanip>
#include <iostream>
#include <nlohmann/json.hpp>

namespace sartor::cli {
namespace {

using Json = nlohmann::ordered_json;

Json ports_of(const std::vector<Port> &ports) {
  Json types = Json::object();
  for (const Port &port : ports) types[port.name] = port.type.str();
  return types;
}

Json target_json(const InspectedTarget &target) {
  Json violations = Json::array(), offloaded = Json::array();
  for (Violation violation : target.violations) {
    std::string node = std::exchange(violation.node, "");
    violations.push_back({{"node", node}, {"message", violation.str()}});
  }
  for (const auto &[name, nodes] : target.regions)
    offloaded.push_back({{"region", name}, {"nodes", nodes}});
  return {{"name", target.name}, {"violations", violations}, {"regions", offloaded}};
}

Json inspection_json(const Inspection &inspection) {
  Json kernels = Json::array(), nodes = Json::array();
  for (const auto &[kernel, device, reason, held] : inspection.kernels) {
    kernels.push_back({{"kernel", kernel}, {"device", device}, {"nodes", held}});
    if (!reason.empty()) kernels.back()["reason"] = reason;
  }
  for (const InspectedNode &node : inspection.nodes) {
    Json results = Json::array();
    for (const auto &[name, type] : node.results)
      results.push_back({{"name", name}, {"type", type.str()}});
    nodes.push_back({{"node", node.node},
                     {"op", node.op},
                     {"sources", node.sources},
                     {"results", results},
                     {"multiply_adds", node.multiply_adds}});
  }
  Json report{{"inputs", ports_of(inspection.inputs)},
              {"outputs", ports_of(inspection.outputs)},
              {"variables", ports_of(inspection.variables)},
              {"ops", inspection.ops},
              {"parameters", inspection.parameters},
              {"parameter_bytes", inspection.parameter_bytes},
              {"sizes", inspection.sizes},
              {"multiply_adds", inspection.multiply_adds},
              {"arena_bytes", inspection.arena_bytes},
              {"device", inspection.device},
              {"kernels", kernels},
              {"nodes", nodes}};
  if (inspection.target) report["target"] = target_json(*inspection.target);
  return report;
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
void write_page(Json report, const analysis::Subject &subject, ModelArguments arguments) {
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
    analysis::Subject subject = subject_of(model, arguments);
    if (!arguments.stage.empty()) {
      std::string text =
          with_checked_weights(model, [&] { return analysis::ir_after(arguments.stage, subject); });
      return arguments.json ? print_json({{"stage", arguments.stage}, {"ir", text}})
                            : void(std::cout << text << '\n');
    }
    Json report = inspection_json(analysis::inspect_subject(subject, arguments.target));
    if (!arguments.output.empty()) write_page(report, subject, arguments);
    arguments.json ? print_json(report) : print_report(report);
  });
}

} // namespace sartor::cli
