#pragma once

#include "sartor/graph.h"

namespace sartor {

struct ExportOptions {
  /// Pins symbols to values.
  std::map<std::string, int64_t> dims = {};
  /// Turns inputs into constants.
  NamedArrays constants = {};
  /// Values in place of the variables' initial ones, such as `Program::variables` gives.
  NamedArrays variables = {};
  /// Only this function, as the main one. By default all of them, or for ONNX the main one.
  std::string function = {};
  /// Example inputs, for an ONNX model whose inputs decide a rank or an axis. The export is for
  /// their ranks, and those whose values decide something become constants. Any other graph needs
  /// none, and its export is the same with them.
  NamedValues inputs = {};
};

/// Writes `graph` as "mlir", which `load` reads back, as "onnx", or as "cpp", for which `path` is a
/// folder. Gives the files that it wrote, and leaves the graph unchanged.
SARTOR_API std::vector<std::filesystem::path> export_graph(const Graph &graph,
                                                           const std::string &to,
                                                           const std::filesystem::path &path,
                                                           const ExportOptions &options = {});

} // namespace sartor
