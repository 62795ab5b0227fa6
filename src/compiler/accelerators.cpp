#include "compiler/accelerators.h"

#include "autodiff/differentiate.h"
#include "compiler/graph_files.h"
#include "compiler/load.h"
#include "compiler/pinned_copy.h"
#include "compiler/variants.h"
#include "graph/rules.h"
#include "npu/import/importer.h"
#include "npu/lower/lowering.h"
#include "npu/partition/partition.h"
#include "npu/partition/target_file.h"
#include "npu/spirv_graph/graph.h"
#include "npu/tosa/check.h"
#include "npu/tosa/dialect/text.h"
#include "npu/tosa/file.h"
#include "runtime/device/cpu/machine.h"
#include "support/io/atomic_file.h"

namespace sartor {
namespace {

bool changes_model(const ExportOptions &options) {
  return !options.dims.empty() || options.constants.size() + options.variables.size() > 0 ||
         !(options.function.empty() || options.function == main_function);
}

/// Null unless the graph is an unmodified TOSA model.
const tosa::Source *as_written(const Graph &graph, const ExportOptions &options) {
  return changes_model(options) ? nullptr : std::any_cast<tosa::Source>(&source_of(graph));
}

/// Reports the symbolic sizes, since TOSA 1.0 has only static shapes.
std::vector<Violation> open_sizes(const Graph &pinned, Bindings &symbols) {
  std::vector<Violation> violations;
  for (const Port &port : pinned.inputs())
    for (const Dim &size : port.type.shape)
      if (!size.is_constant() && symbols.emplace(size.symbol(), 1).second)
        violations.push_back({"unsupported", message("input ", quote(port.name)), "",
                              "expected fixed sizes", "",
                              message("the symbol ", size, " in ", port.type),
                              message("pin it with --dim ", size, "=N, or with `dims`")});
  return violations;
}

Graph pinned_function(const Graph &graph, const ExportOptions &options) {
  return pinned_copy(graph, options,
                     options.function.empty() ? std::string(main_function) : options.function);
}

Graph prepared(const Graph &pinned, const tosa::Target &target) {
  Bindings symbols;
  tosa::expect_none(open_sizes(pinned, symbols), "expected a model with fixed sizes");
  return tosa::prepare(specialize(pinned, {.keeps_regions = !has_gradients(body_of(pinned))}),
                       target);
}

tosa::Lowered lowered(const Graph &graph, const tosa::Target &target,
                      const ExportOptions &options) {
  if (const tosa::Source *source = as_written(graph, options))
    return {source->module, check_module(source->module, target), {}};
  StandardFloatMode float_mode;
  Graph pinned = pinned_function(graph, options);
  return tosa::lower(prepared(pinned, target), target, variables_of(pinned));
}

} // namespace

WrittenFiles export_for_target(const Graph &graph, const std::string &to,
                               const std::filesystem::path &path, const ExportOptions &options) {
  TargetOptions wanted = options.target;
  if (wanted.name.empty() && to == "spirv-graph") wanted.name = to;
  tosa::Target target = find_target(wanted);
  if (to == "spirv-graph") {
    for (const char *extension : {"controlflow", "variable"}) target.features.erase(extension);
    target.lacking.insert(tosa::Code::custom);
  }
  tosa::Lowered result = lowered(graph, target, options);
  tosa::expect_none(result.violations, message("expected a model that ", target.name, " accepts"));
  if (to == "tosa-mlir") {
    AtomicFile(path).write(tosa::write_text(result.module)).commit();
    return {path};
  }
  tosa::verify_in_dialect(result.module);
  if (to == "spirv-graph") return spirv::write_graph(result.module, path);
  AtomicFile(path).write(bytes_of(tosa::write_file(result.module))).commit();
  return {path};
}

CheckReport check_graph(const Graph &graph, const ExportOptions &options) {
  tosa::Target target = find_target(options.target);
  CheckReport report{target.name, 0, {}, {}};
  ExportOptions sized = options;
  if (!as_written(graph, options))
    report.violations = open_sizes(pinned_function(graph, options), sized.dims);
  try {
    tosa::Lowered result =
        with_checked_weights(graph, [&] { return lowered(graph, target, sized); });
    if (!report.violations.empty())
      report.notes.emplace_back("the rest was checked with 1 for each open size");
    report.operators = count_operators(result.module.main);
    report.violations = joined(report.violations, result.violations);
    report.notes = joined(report.notes, result.notes);
  } catch (const Error &) {
    if (report.violations.empty()) throw;
    report.notes.emplace_back("the rest can be checked once those sizes are given");
  }
  return report;
}

CheckReport check_graph(const std::filesystem::path &path, const ExportOptions &options) {
  tosa::Target target = find_target(options.target);
  std::optional<tosa::Module> module = load_tosa(path);
  if (module && !changes_model(options))
    return {target.name, count_operators(module->main), check_module(*module, target), {}};
  Graph graph = load(path);
  return in_context(path.string(), [&] { return check_graph(graph, options); });
}

Partition partition_graph(const Graph &graph, const ExportOptions &options) {
  tosa::Target target = find_target(options.target);
  StandardFloatMode float_mode;
  const tosa::Source *source = as_written(graph, options);
  return with_checked_weights(graph, [&] {
    Graph pinned = pinned_function(source ? tosa::import_as_regions(*source) : graph, options);
    return partition(prepared(pinned, target), target, variables_of(pinned),
                     fixed_state_of(pinned));
  });
}

} // namespace sartor
