// Rewrites ops whose general CPU kernel would waste most of its work on these operands.
#pragma once

#include "graph/node.h"

namespace sartor::codegen::cpu {

/// - A matrix-vector product becomes a reduction, which packs nothing and fills every lane. A
/// vector
///   times constant weights stays a matmul, since those are packed when compiling.
/// - A convolution from one channel to one becomes a sum of slices.
/// - A convolution loses the taps that read only padding.
/// - A few lookups in a long `iota`, by which `gather_nd` and `scatter_nd` check indices, need no
/// table.
/// - `fourier_rows` gets real rows as they are, where only the first half of their spectrum is
/// read.
void rewrite_special_cases(const Graph &graph);

} // namespace sartor::codegen::cpu
