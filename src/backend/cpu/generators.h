// The kernel generators. Each generates the kernel for a region with one kind of root op; see
// backend/common/region.h. `op` or `node` is that root, and the region's other ops are fused in.
#pragma once

#include "backend/cpu/gemm/contraction.h"

namespace sartor::codegen::cpu {

/// One elementwise loop of a region that has no fusion root.
void generate_loop(Kernel &kernel, const Piece &piece);
/// Applies the updates in order. An earlier launch must have copied `op.x` to the result.
void generate_scatter(Kernel &kernel, const ops::ScatterUpdate &op);

/// Returns whether it may leave partial totals, for a launch of `generate_reduction_merging`.
bool generate_reduction(Kernel &kernel, const ops::Reduce &op);
void generate_reduction_merging(Kernel &kernel, const ops::Reduce &op);
/// The blocks into which each line is cut. Unless that is 1, a launch of `generate_block_totals`
/// must come before that of `generate_cumulative`.
Dim scan_blocks(const ops::PrefixScan &op, const Target &target);
void generate_block_totals(Kernel &kernel, const ops::PrefixScan &op);
void generate_cumulative(Kernel &kernel, const ops::PrefixScan &op);
void generate_softmax(Kernel &kernel, const ops::Softmax &op);
void generate_log_softmax(Kernel &kernel, const ops::LogSoftmax &op);
void generate_layer_norm(Kernel &kernel, const ops::LayerNormCore &op);
void generate_rms_norm(Kernel &kernel, const ops::RmsNormCore &op);
/// Whether the node is a grouped convolution whose groups are small enough that one vector holds
/// several.
bool has_small_groups(const Node &node, const Target &target);
/// Generates pooling, depthwise convolution, or a convolution that `has_small_groups`.
void generate_depthwise_window(Kernel &kernel, const Node &node);
/// Whether the node is a pool that is faster one axis at a time.
bool is_separable_pool(const Node &node, const Target &target);
void generate_separable_pool(Kernel &kernel, const Node &node);

// Stages of fusion groups; see fusion_groups.h.

/// One loop, which computes and stores the stages in turn for each vector.
void generate_joined_loop(std::span<Kernel> stages);

/// Emits `part` of one output row of a depthwise convolution or a pool, at the image and the row
/// that `row` gives. If `ring_rows` is positive, the input is a ring buffer that holds row y at y %
/// `ring_rows`.
void emit_window_row(Kernel &stage, const Position &row, int64_t ring_rows, const StagePart &part);
/// Emits a middle stage of attention: a region with a softmax, or with elementwise ops only.
void emit_score_rows(Kernel &stage, const StageRows &rows);

} // namespace sartor::codegen::cpu
