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
  /// Each is NAME=FILE: an input to turn into a constant.
  std::vector<std::string> constants;
  /// The compile options that have no field of their own in this struct.
  CompileOptions options;
  ImportOptions import;
  /// Each is INPUT=OUTPUT: an output that feeds an input of the next run; see `bind_state`.
  std::vector<std::string> states;
  int64_t state_capacity = StateOptions().capacity;
  /// The names of inner tensors that `run` also outputs, and the input files for `quantize`.
  std::vector<std::string> fetch, calibration;
  /// For `quantize`: the options that have no field of their own in this struct.
  QuantizeOptions quantize;
  /// For `export`, `check` and `partition`.
  TargetOptions target;
  /// The value of `--to`, and the path of a file of values for the variables.
  std::string format, variables;
  /// Whether `--function` (for `export`, `check` and `partition`) and `--device` were given.
  bool names_function = false, names_device = false;
  /// The pass after which `inspect` prints the graph; and "reference" or a file of arrays, which
  /// `compare` takes as correct.
  std::string stage, against = "reference";
  /// For `compare`, as a share of each tensor's largest value; 0 for the default.
  double tolerance = 0;
};

/// Loads the model, and applies `--state`.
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

/// The `--dim` bindings that `load_model` has not applied: none with `--state`, and otherwise all.
Bindings open_dims(const ModelArguments &arguments);
/// Moves `dims` to `pinned_dims`, because compilation removes the symbols that `--dim` pins.
RunArguments without_dims(RunArguments arguments);
/// Reads the files of `--const`.
NamedArrays read_constants(const Graph &graph, const ModelArguments &arguments);
/// The function that the arguments select, with its inputs.
analysis::Subject subject_of(const Graph &model, const ModelArguments &arguments);
/// Throws if the output path is the model's own file.
void expect_other_file(const ModelArguments &arguments);
ExportOptions export_options(const Graph &graph, const ModelArguments &arguments);

} // namespace sartor::cli
