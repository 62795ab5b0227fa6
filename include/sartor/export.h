// Writes a graph as MLIR, ONNX, TOSA, a SPIR-V graph or C++ source.
#pragma once

#include "sartor/graph.h"

namespace sartor {

/// What an accelerator accepts; see docs/npu.md.
struct TargetOptions {
  /// "tosa", "spirv-graph", "ethos-u55", "ethos-u85", or the path of a TOML file. By default it is
  /// "spirv-graph" for an export to that format, and otherwise "tosa".
  std::string name = {};
  /// If either is given, they replace the target's own. Examples are "pro_int" and "int16".
  std::vector<std::string> profiles = {}, extensions = {};
  /// "8k" or "none", in place of the target's own.
  std::string level = {};
  /// int64 is lowered to TOSA's int32, which is allowed only where the values provably fit. This
  /// promises that the magnitudes of integer inputs and variables, loop-carried values, and floats
  /// that are cast to integers are within this bound. 0 promises nothing.
  int64_t integer_bound = 0;
};

struct ExportOptions {
  /// Pins symbols to values.
  std::map<std::string, int64_t> dims = {};
  /// Turns inputs into constants.
  NamedArrays constants = {};
  /// Replaces the variables' initial values, for example with the result of `Program::variables`.
  NamedArrays variables = {};
  /// Exports only this function, as the main one. By default "mlir" and "cpp" export all functions.
  std::string function = {};
  /// Example inputs, for an ONNX model whose inputs decide a rank or an axis. The export is
  /// specialised to their ranks, and inputs whose values decide a rank or an axis become constants.
  /// Other graphs need no examples, and ignore them.
  NamedValues inputs = {};
  /// For the TOSA formats, which fail if the target does not accept the graph.
  TargetOptions target = {};
};

/// Writes `graph` in the format `to`: "mlir", which `load` reads back, "onnx", "tosa" or
/// "tosa-mlir"; "cpp", for which `path` is a folder; or "spirv-graph", for which `path` is a .spv
/// file or a folder. Returns the files written, and leaves the graph unchanged.
SARTOR_API std::vector<std::filesystem::path> export_graph(const Graph &graph,
                                                           const std::string &to,
                                                           const std::filesystem::path &path,
                                                           const ExportOptions &options = {});

} // namespace sartor
