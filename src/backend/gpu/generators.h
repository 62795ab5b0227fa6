// The kernel generators. Each adds the kernels for a region with one kind of core, or for a
// routine.
#pragma once

#include "backend/gpu/kernel.h"

namespace sartor::codegen::gpu {

/// For a region without a core, or with an assembly.
void generate_loops(Kernels &kernels, const Region &region);
void generate_reduction(Kernels &kernels, const Region &region, const ops::Reduce &op);
void generate_cumulative(Kernels &kernels, const Region &region, const ops::PrefixScan &op);
/// Softmax, its logarithm, and the core of layer norm.
void generate_rows(Kernels &kernels, const Region &region);
void generate_pool(Kernels &kernels, const Region &region, const ops::Pool &op);
/// Matmul and convolution.
void generate_product(Kernels &kernels, const Region &region);

/// Whether a chain of that kind gains from one kernel.
bool can_fuse_attention(std::span<const Region> stages, const Target &target);
void generate_attention(Kernels &kernels, std::span<const Region> stages);

// The routines, with the meanings that those of src/runtime/ops have.
void generate_order_rows(Kernels &kernels, const Node &node);
void generate_true_positions(Kernels &kernels, const Node &node);
void generate_distinct_rows(Kernels &kernels, const Node &node);
void generate_surviving_boxes(Kernels &kernels, const Node &node);
void generate_factor_matrices(Kernels &kernels, const Node &node);
void generate_solve_factored(Kernels &kernels, const Node &node);
void generate_fourier_rows(Kernels &kernels, const Node &node);

} // namespace sartor::codegen::gpu
