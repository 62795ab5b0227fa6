// What the commands do with a model or a package.
#pragma once

#include "common/commands.h"
#include "sartor/compile.h"
#include "sartor/export.h"
#include "sartor/quantize.h"
#include "sartor/state.h"

namespace sartor::cli {

struct ModelArguments : RunArguments {
  /// NAME=FILE.
  std::vector<std::string> constants;
  /// Those that have no other field here.
  CompileOptions options;
  ImportOptions import;
  /// INPUT=OUTPUT.
  std::vector<std::string> states;
  int64_t state_capacity = StateOptions().capacity;
  std::vector<std::string> fetch, calibration;
  /// For `quantize`: those that have no other field here.
  QuantizeOptions quantize;
  /// For `export`, `check` and `partition`.
  TargetOptions target;
  std::string format, variables;
  bool names_function = false, names_device = false;
  /// For `inspect` and `compare`.
  std::string stage, against = "reference";
  double tolerance = 0;
};

Graph load_model(const ModelArguments &arguments);
void run_command(const ModelArguments &arguments);
void bench_command(const ModelArguments &arguments);
void compile_command(const ModelArguments &arguments);
void export_command(const ModelArguments &arguments);
/// Fails where there are violations, after it has listed them.
void check_command(const ModelArguments &arguments);
void partition_command(const ModelArguments &arguments);
void quantize_command(const ModelArguments &arguments);
void inspect_command(const ModelArguments &arguments);
/// Fails where it finds something, after it has reported that.
void compare_command(const ModelArguments &arguments);

/// Those of `--dim` that `load_model` has left open.
Bindings open_dims(const ModelArguments &arguments);
/// In a compiled model, the symbols of `--dim` are gone, so these become `pinned_dims`.
RunArguments without_dims(RunArguments arguments);
NamedArrays read_constants(const Graph &graph, const ModelArguments &arguments);
void expect_other_file(const ModelArguments &arguments);
ExportOptions export_options(const Graph &graph, const ModelArguments &arguments);

} // namespace sartor::cli
