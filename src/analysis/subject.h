// Prepares one function of a graph, and its inputs, for an analysis.
#pragma once

#include "runtime/exec/function.h"
#include "sartor/compile.h"
#include "support/shape/shape.h"

namespace sartor::analysis {

/// The function to examine, as the main function of a graph whose ranks are all known.
struct Subject {
  /// The pins are the `dims` and `constants` of `with_pins`. `inputs_for` gets the function's
  /// signature with those applied, and returns its inputs.
  Subject(const Graph &model, const std::string &function, CompileOptions with_pins,
          const std::function<NamedValues(const Signature &)> &inputs_for);
  /// Generates the inputs that `given` lacks.
  Subject(const Graph &model, const std::string &function, const CompileOptions &with_pins,
          const NamedValues &given);

  Graph graph;
  /// The function's inputs, and the values of their symbols.
  NamedValues inputs;
  Bindings sizes;
  /// The compile options, without the pins, which `graph` already has applied.
  CompileOptions options;
};

} // namespace sartor::analysis
