// Specialisation turns one function of the user's graph into the form that the passes expect.
#pragma once

#include "reference/guard_builder.h"
#include "sartor/graph.h"

namespace sartor {

/// What the compile options fix for every run.
struct Pins {
  /// Values of symbolic sizes, given directly or implied by the shape of a constant.
  Bindings symbols = {};
  NamedArrays constants = {};
  /// The delegate that runs a partitioned graph's regions. If empty, the regions are inlined as
  /// ordinary ops, unless `keeps_regions` is set.
  std::string delegate = {};
  bool keeps_regions = false;
};

/// Throws for a name that no function's input has. The result holds copies of the constants.
Pins pins_for(const Graph &graph, const Bindings &dims, const NamedArrays &constants);

/// Returns the compiler's own copy of one function. In the copy every tensor has a known rank,
/// pinned inputs and default inputs that are not overridden are constants, gradients are expanded,
/// and variables are inputs and outputs (see runtime/exec/inputs.h). Whatever is assumed about a
/// run's inputs is recorded in `guard_builder`.
Graph specialize(const Graph &source, const std::string &function, const Pins &pins,
                 GuardBuilder &guard_builder);
/// Specialises the main function, which must need no information about a run's inputs.
Graph specialize(const Graph &source, const Pins &pins = {});
/// Copies one function as the main function, and replaces its `deferred` op by the imported model.
/// Variables stay variables, and default inputs that are not given become constants.
Graph import_deferred(const Graph &source, const std::string &function, const Pins &pins,
                      GuardBuilder &guard_builder);

} // namespace sartor
