// What the commands do with a model or a package.
#pragma once

#include "common/commands.h"
#include "sartor/compile.h"

namespace sartor::cli {

struct ModelArguments : RunArguments {
  /// NAME=FILE.
  std::vector<std::string> constants;
  /// Those that have no other field here.
  CompileOptions options;
  std::vector<std::string> fetch;
  /// For `export`.
  std::string format, variables;
  bool names_function = false;
};

void run_command(const ModelArguments &arguments);
void bench_command(const ModelArguments &arguments);
void compile_command(const ModelArguments &arguments);
void export_command(const ModelArguments &arguments);

} // namespace sartor::cli
