// The graph passes. Each rewrites a graph in place, and preserves its results up to rounding.
#pragma once

#include "graph/node.h"

namespace sartor {

/// A step of the pipeline. `sartor inspect --stage` and `sartor-opt` know it by its name.
struct Pass {
  std::string_view name;
  std::function<void(const Graph &)> run;
};

/// Keeps intermediate results of float16 ops in float32, so that they cannot overflow between ops.
/// Values are rounded to float16 where they become outputs or variables, enter lists, or leave
/// branches and loops, and also before each op that `rounds_operands` accepts.
void widen_float16(const Graph &graph,
                   const std::function<bool(const Node &)> &rounds_operands = nullptr);

/// Replaces each `rnn`, `gru` and `lstm` with an input projection and a `recurrence_core`, where
/// `keep` accepts that op.
void form_recurrence_cores(const Graph &graph, const std::function<bool(const Node &)> &keep);

/// Replaces each composite op by its decomposition, unless `keep` accepts the op.
void decompose(const Graph &graph, const std::function<bool(const Node &)> &keep);

/// Folds constants, removes no-ops and eliminates common subexpressions. Does not change rounding.
void simplify(const Graph &graph);
/// Like `simplify`, but does not fold the conversion of a large constant to a wider type.
void simplify_without_expanding(const Graph &graph);

/// Pattern-matches layer norm, RMS norm, softmax and log softmax written as primitives, and
/// replaces each with one op. Also strength-reduces GELU's division and cube.
void recognize(const Graph &graph);

/// Moves scales and reshapes out of the way of attention's two matmuls, so that a back end can fuse
/// attention whichever exporter wrote it.
void prepare_attention(const Graph &graph);

/// Replaces the attention that `prepare_attention` leaves with `attention_core`, where `keep`
/// accepts that op. Attention with other ops between its matmuls stays as it is.
void recognize_attention(const Graph &graph, const std::function<bool(const Node &)> &keep);

/// Layout propagation: moves the transposes around convolution and pooling towards the graph's
/// edges. Most cancel on the way, and everything between the rest is channels-last.
void keep_channels_last(const Graph &graph);

/// Tells layout propagation about the composite ops that an export does not decompose.
struct KeptComposites {
  /// `gives_channels_last` accepts the ops whose result is channels-last, and `ignores_order` those
  /// that commute with a transpose.
  std::function<bool(const Node &)> gives_channels_last, ignores_order;
};
/// `keep_channels_last` for an export. Pooling ops are never expanded into slices.
void keep_channels_last_with(const Graph &graph, const KeptComposites &kept);

/// Slice pushdown: where only one position of a sequence is read, moves that slice towards the
/// inputs, so that the other positions are not computed.
void push_slices_down(const Graph &graph);

/// Moves elementwise ops ahead of a reshape that separates them from a matmul or a pool of planes,
/// so that they fuse into its epilogue.
void extend_epilogues(const Graph &graph);

/// Folds per-channel scales and shifts, such as batch norm, into the weights and bias of the
/// preceding convolution or matmul.
void fold_channel_scales(const Graph &graph);

/// Splits a sum over all axes but a short last one, such as a bias gradient, into two reductions.
/// Threads then divide the rows, rather than the few columns of each row. Splits the maximum or the
/// minimum of a whole tensor likewise, which would otherwise take one thread.
void split_tall_sums(const Graph &graph);

/// Where a sum has several paddings of one tensor, as the gradient of a stencil does, pads that
/// tensor once and takes each as a slice.
void share_pads(const Graph &graph);

/// Pads the input of a convolution with few input channels explicitly. Each tap of such a
/// convolution does too little work to pay for a bounds check.
void pad_shallow_convolutions(const Graph &graph);

/// Makes float32 matmuls and convolutions read float16 operands directly, through a
/// `dequantize_load`, instead of reading a float32 copy. That internal op stands for a conversion
/// that a kernel does as it loads.
void read_half_operands(const Graph &graph);

/// Splits the constant weights of matmuls and ungrouped convolutions, and the constant tables of
/// gathers, into parts of at most `max_bytes`.
void split_large_weights(const Graph &graph, int64_t max_bytes);

/// Joins each matmul whose weights are a `dequantize_load` of one matrix with that load, and with
/// that of its other operand, into a `quantized_matmul`.
void form_quantized_matmuls(const Graph &graph);

/// Operator fusion: groups the ops that need a kernel into `stitched` ops, each of which becomes
/// one kernel. fusion/stitch.cpp describes their form. Without `fuse`, each op gets one of its own.
void stitch(const Graph &graph, bool fuse);

} // namespace sartor
