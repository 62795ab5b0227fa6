#pragma once

#include "cpu/target.h"
#include "graph/node.h"
#include "passes/quantized.h"
#include "runtime/executable.h"

namespace sartor::cpu {

QuantizedKernels quantized_kernels(const Target &target, bool winograd);

/// Whether the back end has a generator for this composite, and so wants it whole.
bool has_generator(const Node &composite);

struct LoweringOptions {
  /// Whether regions may share a kernel; see chains.h.
  bool chains;
  bool winograd;
  bool quantize_activations = false;
};

/// Turns a stitched graph into a plan, code and packed constants.
Executable lower(const Graph &graph, const Target &target, const LoweringOptions &options);

} // namespace sartor::cpu
