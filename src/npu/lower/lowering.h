// Lowers a graph to TOSA; see docs/npu.md.
#pragma once

#include "npu/tosa/target.h"
#include "sartor/targets.h"

namespace sartor::tosa {

/// Rewrites a specialised graph into the ops that the emitter accepts: quantised ops compute on
/// integers, images are channels-last, and loops that TOSA cannot hold are unrolled where possible.
Graph prepare(Graph graph, const Target &target);

struct Lowered {
  /// May be written to a file only if `violations` is empty.
  Module module;
  std::vector<Violation> violations;
  /// Differences from the model that the user should know of, such as a changed input type.
  std::vector<std::string> notes;
};

/// `graph` comes from `prepare`, and `variables` has the initial values of its variables. Removes
/// the graph's `check` ops, since TOSA has no run-time errors.
Lowered lower(const Graph &graph, const Target &target, const NamedArrays &variables);

// The steps of `prepare`.

/// Unrolls or inlines the loops and branches that constants control and that the target cannot
/// hold, and removes the lists that they build. Empty if there are none.
std::optional<Graph> unrolled(const Graph &graph, const Target &target);
/// Converts uint8 quantised values to int8, since TOSA computes only on signed values.
void use_signed_values(const Graph &graph);
/// Rewrites the float ops between a `dequantize` and a `quantize` as integer ops.
void compute_on_integers(const Graph &graph);

} // namespace sartor::tosa
