// Makes a graph's inputs for the placeholders of an FX graph, and binds its symbols to their sizes.
#pragma once

#include "import/torch/scope.h"

namespace sartor::torch {

struct InputOptions {
  /// By placeholder: its axes from the outermost in memory to the innermost. The input then has its
  /// axes in that order.
  std::map<std::string, Ints> orders = {};
  /// Whether a SymInt is an input even if the tensors' shapes determine it.
  bool takes_all_numbers = true;
};

/// Adds an input for each placeholder that `given` lacks, and defines all placeholders.
void add_inputs(Scope &scope, const std::map<std::string, Value> &given,
                const InputOptions &options);

/// Makes a run fail if its sizes break what the program was traced under.
void add_guards(Scope &scope, const ExportedProgram &program);

} // namespace sartor::torch
