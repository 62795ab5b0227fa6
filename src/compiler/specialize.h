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
  /// The delegate (the user's callback for an accelerator) that runs a partitioned graph's
  /// `call_region` ops. If empty, they are inlined as ordinary ops.
  std::string delegate = {};
  /// Leaves `call_region` ops as they are, whatever `delegate` says.
  bool keeps_regions = false;
};

/// Throws for a name that no function's input has. The result holds copies of the constants.
Pins pins_for(const Graph &graph, const Bindings &dims, const NamedArrays &constants);

/// Returns the compiler's own copy of one function. In the copy every tensor has a known rank,
/// pinned inputs and default inputs that are not overridden are constants, gradients are expanded,
/// and variables are inputs and outputs (see runtime/exec/inputs.h). Whatever is assumed about a
/// run's inputs is recorded in `guard_builder`. Throws `NeedsInputs` if it needs a run's inputs and
/// `guard_builder` has none.
Graph specialize(const Graph &source, const std::string &function, const Pins &pins,
                 GuardBuilder &guard_builder);
/// Specialises the main function. Throws an `Error` if that needs a run's inputs.
Graph specialize(const Graph &source, const Pins &pins = {});
/// Copies one function as the main function, and replaces its `deferred` op by the imported model.
/// Variables stay variables, and default inputs that are not given become constants.
Graph import_deferred(const Graph &source, const std::string &function, const Pins &pins,
                      GuardBuilder &guard_builder);

} // namespace sartor
