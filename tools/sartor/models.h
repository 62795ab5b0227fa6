// The subcommands of `sartor` that take a model or a package, and their arguments.
#pragma once

#include "analysis/subject.h"
#include "common/commands.h"
#include "sartor/compile.h"
#include "sartor/export.h"
#include "sartor/quantize.h"
#include "sartor/state.h"

namespace sartor::cli {

struct ModelArguments : RunArguments {
  /// NAME=FILE.
  std::vector<std::string> constants;
  /// The compile options that have no field of their own in this struct.
  CompileOptions options;
  ImportOptions import;
  /// INPUT=OUTPUT.
  std::vector<std::string> states;
  int64_t state_capacity = StateOptions().capacity;
  std::vector<std::string> fetch, calibration;
  /// For `quantize`: the options that have no field of their own in this struct.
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
/// Lists the violations, and then throws if there are any.
void check_command(const ModelArguments &arguments);
void partition_command(const ModelArguments &arguments);
void quantize_command(const ModelArguments &arguments);
void inspect_command(const ModelArguments &arguments);
/// Prints the report, and then throws if it has a finding.
void compare_command(const ModelArguments &arguments);

/// The `--dim` bindings that `load_model` has not applied.
Bindings open_dims(const ModelArguments &arguments);
/// Moves `dims` to `pinned_dims`, because compilation removes the symbols that `--dim` pins.
RunArguments without_dims(RunArguments arguments);
NamedArrays read_constants(const Graph &graph, const ModelArguments &arguments);
/// The function that the arguments select, with its inputs.
analysis::Subject subject_of(const Graph &model, const ModelArguments &arguments);
void expect_other_file(const ModelArguments &arguments);
ExportOptions export_options(const Graph &graph, const ModelArguments &arguments);

} // namespace sartor::cli
