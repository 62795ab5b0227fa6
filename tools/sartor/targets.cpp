// The commands `check` and `partition`.
#include "compiler/reports.h"
#include "sartor/models.h"
#include "support/message.h"

#include <iomanip>
#include <iostream>

namespace sartor::cli {
namespace {

namespace fs = std::filesystem;

std::string counted(int64_t count, std::string_view noun) {
  return message(count, " ", noun, count == 1 ? "" : "s");
}

CheckReport checked(const ModelArguments &arguments) {
  // Check the TOSA file directly if possible, since it may be too invalid to load.
  if (arguments.constants.empty() && arguments.inputs.empty() && arguments.states.empty() &&
      !arguments.import.round_float16)
    return check_graph(fs::path(arguments.model), export_options(Graph(), arguments));
  Graph graph = load_model(arguments);
  ExportOptions options = export_options(graph, arguments);
  return in_context(arguments.model, [&] { return check_graph(graph, options); });
}

void print_partition(const Partition &partition) {
  for (const Region &region : partition.regions)
    std::cout << region.name << ".tosa: " << counted(region.operators, "operator") << ", "
              << counted(region.multiply_adds, "multiply-add") << ", "
              << counted(region.input_bytes, "byte") << " in, "
              << counted(region.output_bytes, "byte") << " out\n";
  for (const CpuNode &node : partition.cpu_nodes) {
    std::cout << "CPU: " << node.node << '\n';
    for (Violation reason : node.reasons) {
      if (reason.node == node.node) reason.node.clear();
      std::cout << "  " << reason.str() << '\n';
    }
  }
  std::cout << partition.target << ": " << counted(std::ssize(partition.regions), "region")
            << " with " << std::fixed << std::setprecision(1) << 100 * partition.offloaded_share()
            << "% of " << counted(partition.multiply_adds(), "multiply-add") << ", "
            << counted(std::ssize(partition.cpu_nodes), "node") << " on the CPU\n";
}

} // namespace

void check_command(const ModelArguments &arguments) {
  CheckReport report = checked(arguments);
  if (arguments.json) {
    std::cout << json_of(report);
  } else {
    for (const Violation &violation : report.violations) std::cout << violation.str() << '\n';
    for (const std::string &note : report.notes) std::cout << "note: " << note << '\n';
    if (report.violations.empty())
      std::cout << report.target << " accepts all " << counted(report.operators, "operator")
                << '\n';
  }
  if (!report.violations.empty())
    fail(arguments.model, ": expected a model that ", report.target, " accepts, got ",
         counted(std::ssize(report.violations), "violation"));
}

void partition_command(const ModelArguments &arguments) {
  Graph graph = load_model(arguments);
  ExportOptions options = export_options(graph, arguments);
  Partition partition =
      in_context(arguments.model, [&] { return partition_graph(graph, options); });
  std::vector<std::string> names{"model.mlir"};
  for (const Region &region : partition.regions) names.push_back(region.name + ".tosa");
  for (const std::string &name : names)
    if (std::error_code absent;
        fs::equivalent(arguments.model, fs::path(arguments.output) / name, absent))
      fail("expected a folder in which no output is the model itself, got ", arguments.output);
  partition.save(arguments.output);
  if (arguments.json)
    std::cout << partition.json();
  else
    print_partition(partition);
}

} // namespace sartor::cli
