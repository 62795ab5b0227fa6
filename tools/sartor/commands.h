#pragma once

#include "compiler/pipeline.h"

#include <nlohmann/json_fwd.hpp>

namespace sartor::cli {

/// What the commands that run a model share.
struct ModelArguments {
  std::string model;
  /// NAME=FILE, or a FILE that names its arrays.
  std::vector<std::string> inputs;
  /// NAME=FILE.
  std::vector<std::string> constants;
  bool random = false;
  bool json = false;
  CompileOptions options;
};

struct RunArguments : ModelArguments {
  std::string output;
  std::vector<std::string> fetch;
};

struct BenchArguments : ModelArguments {
  double seconds = 1;
  bool profile = false;
};

void run_command(const RunArguments &arguments);
void bench_command(const BenchArguments &arguments);

/// Compiles with the constants that the arguments name.
Program compile_model(const Graph &graph, const ModelArguments &arguments,
                      const LaunchObserver &observer = {});
/// Reads the given files and, with `random`, makes up the other inputs.
NamedValues gather_inputs(const Program &program, const ModelArguments &arguments);
/// The tensors of a list go by the names NAME.0, NAME.1 and so on. An empty optional is left out.
NamedArrays flattened(const NamedValues &values);
/// Writes a .npz or a .safetensors by the extension, and otherwise a folder of .npy files.
void write_outputs(const NamedArrays &outputs, const std::filesystem::path &path);
void print_json(const nlohmann::ordered_json &report);

} // namespace sartor::cli
