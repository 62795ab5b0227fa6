// Evaluates the ops that decode packed constants at compile time.
#pragma once

#include "sartor/graph.h"

namespace sartor {

/// Replaces what is computed from the bit fields of a large constant by a lazy constant, which
/// kernels for this machine compute when the weights are packed. Constant folding leaves such ops,
/// since their results are larger than their operands and its interpreter is slow. A `dequantize`
/// stays in the graph, so that its weights can stay compressed.
void decode_constants(const Graph &graph);

} // namespace sartor
