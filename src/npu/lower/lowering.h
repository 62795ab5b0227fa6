// From a graph to TOSA; see docs/npu.md.
#pragma once

#include "npu/tosa/target.h"
#include "sartor/targets.h"

namespace sartor::tosa {

/// Rewrites a graph that `specialize` gave into the ops that the emitter takes: quantised ops on
/// integers, channels-last images, and no loop that need not be one.
Graph prepare(Graph graph, const Target &target);

struct Lowered {
  /// It may be written only if there are no violations.
  Module module;
  std::vector<Violation> violations;
  std::vector<std::string> notes;
};

/// For a prepared graph, and the initial values of its variables.
Lowered lower(const Graph &graph, const Target &target, const NamedArrays &variables);

// The steps of `prepare`.

/// Replaces by straight code the loops and branches that constants decide and that TOSA could not
/// hold, and the lists that those build. Empty where there are none.
std::optional<Graph> unrolled(const Graph &graph, const Target &target);
/// Turns uint8 codes into int8 ones, since TOSA computes only on those.
void use_signed_values(const Graph &graph);
/// Does on integers what lies between dequantising and quantising again.
void compute_on_integers(const Graph &graph);

} // namespace sartor::tosa
