#pragma once

#include "reference/guard_builder.h"
#include "sartor/graph.h"

namespace sartor {

/// What the compile options fix for every run.
struct Pins {
  /// Given directly, or through the shape of a constant.
  Bindings symbols = {};
  NamedArrays constants = {};
  /// What becomes of the regions of a partitioned graph, if not ordinary ops.
  std::string delegate = {};
  bool keeps_regions = false;
};

/// Refuses a name that no function's input has. It keeps copies of the constants.
Pins pins_for(const Graph &graph, const Bindings &dims, const NamedArrays &constants);

/// The compiler's own copy of one function. In it every tensor has a rank, pinned inputs and unused
/// defaults are constants, gradients are built, and variables are inputs and outputs; see
/// runtime/exec/inputs.h.
Graph specialize(const Graph &source, const std::string &function, const Pins &pins,
                 GuardBuilder &guard_builder);
/// The main function, where that needs to know nothing of a run's inputs.
Graph specialize(const Graph &source, const Pins &pins = {});
/// One function, as the main one, with the model that its `deferred` op stands for. It keeps the
/// variables, and makes constants of the default inputs that are not given.
Graph import_deferred(const Graph &source, const std::string &function, const Pins &pins,
                      GuardBuilder &guard_builder);

} // namespace sartor
