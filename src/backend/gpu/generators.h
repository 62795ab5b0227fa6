// The GPU kernel generators. Each adds the kernels for a stitched region with one kind of fusion
// root (see backend/common/region.h), or for a runtime op: one that on a CPU is the runtime's own
// C++.
#pragma once

#include "backend/gpu/kernel.h"

namespace sartor::codegen::gpu {

/// For a region with no fusion root, or with a concat-like op.
void generate_loops(Kernels &kernels, const Region &region);
void generate_reduction(Kernels &kernels, const Region &region, const ops::Reduce &op);
void generate_cumulative(Kernels &kernels, const Region &region, const ops::PrefixScan &op);
/// `softmax`, `log_softmax`, `layer_norm_core` and `rms_norm_core`.
void generate_rows(Kernels &kernels, const Region &region);
void generate_pool(Kernels &kernels, const Region &region, const ops::Pool &op);
/// Matmul and convolution.
void generate_matmul(Kernels &kernels, const Region &region);

/// Whether the target can run this attention fusion group as one kernel, and gains by doing so.
bool can_fuse_attention(std::span<const Region> stages, const Target &target);
void generate_attention(Kernels &kernels, std::span<const Region> stages);

// The runtime ops, with the same semantics as the CPU's versions in src/runtime/ops. In order:
// sort and top k, non-zero, unique, non-max suppression, LU factorisation, its solve, and the FFT.
void generate_order_rows(Kernels &kernels, const Node &node);
void generate_true_positions(Kernels &kernels, const Node &node);
void generate_distinct_rows(Kernels &kernels, const Node &node);
void generate_surviving_boxes(Kernels &kernels, const Node &node);
void generate_factor_matrices(Kernels &kernels, const Node &node);
void generate_solve_factored(Kernels &kernels, const Node &node);
void generate_fourier_rows(Kernels &kernels, const Node &node);

} // namespace sartor::codegen::gpu
