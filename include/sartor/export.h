#pragma once

#include "sartor/graph.h"

namespace sartor {

/// What an accelerator accepts; see docs/npu.md.
struct TargetOptions {
  /// "tosa", "spirv-graph", "ethos-u55", "ethos-u85", or the path of a TOML file. By default it is
  /// "spirv-graph" for an export to that format, and otherwise "tosa".
  std::string name = {};
  /// If either is given, these in place of the target's own, such as "pro_int" and "int16".
  std::vector<std::string> profiles = {}, extensions = {};
  /// "8k" or "none", in place of the target's own.
  std::string level = {};
  /// TOSA computes int64 in int32, which is allowed only where the values provably fit. This
  /// promises that integer inputs and variables, values that loops carry, and floats that are cast
  /// to integers lie within this bound of zero. 0 promises nothing.
  int64_t integer_bound = 0;
};

struct ExportOptions {
  /// Pins symbols to values.
  std::map<std::string, int64_t> dims = {};
  /// Turns inputs into constants.
  NamedArrays constants = {};
  /// Values in place of the variables' initial ones, such as `Program::variables` gives.
  NamedArrays variables = {};
  /// Only this function, as the main one. By default "mlir" and "cpp" have all of them.
  std::string function = {};
  /// Example inputs, for an ONNX model whose inputs decide a rank or an axis. The export is for
  /// their ranks, and those whose values decide something become constants. Any other graph needs
  /// none, and its export is the same with them.
  NamedValues inputs = {};
  /// For the TOSA formats, which refuse a graph that it does not accept.
  TargetOptions target = {};
};

/// Writes `graph` as "mlir", which `load` reads back, "onnx", "tosa" or "tosa-mlir"; as "cpp", for
/// which `path` is a folder; or as "spirv-graph", for which it is a .spv file or a folder. Gives
/// the files that it wrote, and leaves the graph unchanged.
SARTOR_API std::vector<std::filesystem::path> export_graph(const Graph &graph,
                                                           const std::string &to,
                                                           const std::filesystem::path &path,
                                                           const ExportOptions &options = {});

} // namespace sartor
