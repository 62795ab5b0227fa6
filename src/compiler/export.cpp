// Passes a copy of the graph, which the writer may modify, to the writer of the requested format.
#include "sartor/export.h"

#include "autodiff/differentiate.h"
#include "compiler/accelerators.h"
#include "compiler/graph_files.h"
#include "compiler/pinned_copy.h"
#include "graph/rewrite.h"
#include "graph/rules.h"
#include "npu/partition/partition.h"

namespace sartor {
namespace {

WrittenFiles write_in_format(const Graph &graph, const std::string &to,
                             const std::filesystem::path &path, const ExportOptions &options) {
  expect_choice("the format", to, {"mlir", "onnx", "cpp", "tosa", "tosa-mlir", "spirv-graph"});
  if (to.starts_with("tosa") || to == "spirv-graph")
    return export_for_target(graph, to, path, options);
  if (const TargetOptions &target = options.target; !(target.name + target.level).empty() ||
                                                    !target.profiles.empty() ||
                                                    !target.extensions.empty())
    fail("expected a target only with tosa, tosa-mlir or spirv-graph, got one with ", to);
  bool takes_main = to == "onnx" && options.function.empty();
  Graph copy =
      pinned_copy(graph, options, takes_main ? std::string(main_function) : options.function);
  // A saved graph keeps what no output uses, since `Graph::tensor` can still find it.
  if (to == "mlir") return write_saved_graph(copy, path);
  resolve_regions(copy);
  if (to == "cpp") return write_cpp_project(copy, path);
  differentiate(copy);
  return write_onnx_model(copy, path);
}

} // namespace

WrittenFiles export_graph(const Graph &graph, const std::string &to,
                          const std::filesystem::path &path, const ExportOptions &options) {
  return with_checked_weights(graph, [&] { return write_in_format(graph, to, path, options); });
}

} // namespace sartor
