// Weights of a float GEMM that stay compressed in memory: 16-bit floats, integers of 8, 4 or 2 bits
// with scales, or indices into a lookup table. GEMM dequantises one panel at a time into scratch;
// GEMV (M = 1) dequantises in registers. See ../contraction.h for the terms.
#pragma once

#include "backend/cpu/gemm/packed_weights.h"

namespace sartor::codegen::cpu {

/// Whether the matmul or convolution dequantises its weights to floats.
bool has_compressed_floats(const Node &contraction);

/// Adds the weights as constant panels that stay compressed. The region's root must satisfy
/// `has_compressed_floats`.
std::unique_ptr<PackedWeights>
pack_compressed_weights(Kernel &kernel, const Contraction &contraction, const Tiling &tiling);
/// Emits `row`, K contiguous floats, times the panel that starts at `first_column`, and returns the
/// NR sums as vectors. `weights` must come from `pack_compressed_weights`. `row` must not change
/// during a launch, because each thread caches its block sums.
Values compressed_gemv(const PackedWeights &weights, const Pointer &panel,
                       const Value &first_column, const Pointer &row);

} // namespace sartor::codegen::cpu
