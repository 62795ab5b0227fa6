// The kernel generators. Each fills a kernel for a region with one kind of core.
#pragma once

#include "backend/cpu/gemm/contraction.h"

namespace sartor::codegen::cpu {

void generate_loop(Kernel &kernel, const Piece &piece);
/// Runs after the piece that copies the data.
void generate_scatter(Kernel &kernel, const ops::ScatterUpdate &op);

void generate_reduction(Kernel &kernel, const ops::Reduce &op);
void generate_cumulative(Kernel &kernel, const ops::PrefixScan &op);
void generate_softmax(Kernel &kernel, const ops::Softmax &op);
void generate_log_softmax(Kernel &kernel, const ops::LogSoftmax &op);
void generate_layer_norm(Kernel &kernel, const ops::LayerNormCore &op);
/// Whether a convolution has groups of which a vector holds several.
bool has_small_groups(const Node &node, const Target &target);
/// For those, and for pooling and depthwise convolution, in which each channel stands alone.
void generate_depthwise_window(Kernel &kernel, const Node &node);

// The stages of chains; see chains.h.

/// Gives one row of the image. With `ring_rows`, the data holds only its latest rows, in a ring.
void emit_window_row(Kernel &stage, const Position &row, int64_t ring_rows);
/// For a region with a softmax, or with no core.
void emit_score_rows(Kernel &stage, const StageRows &rows);

} // namespace sartor::codegen::cpu
