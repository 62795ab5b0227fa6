#pragma once

#include "reference/assumptions.h"
#include "sartor/compile.h"

namespace sartor {

/// What the compile options fix for every run.
struct Pins {
  /// Given directly, or through the shape of a constant.
  Bindings symbols;
  NamedArrays constants;
};

/// Refuses a name that no function's input has. It keeps copies of the constants.
Pins pins_for(const Graph &graph, const CompileOptions &options);

/// The compiler's own copy of one function. In it every tensor has a rank, pinned inputs and unused
/// defaults are constants, and variables are inputs and outputs; see runtime/program_state.h.
Graph specialize(const Graph &source, const std::string &function, const Pins &pins,
                 Assumptions &assumptions);
/// The main function, where that needs to know nothing of a run's inputs.
Graph specialize(const Graph &source);

} // namespace sartor
