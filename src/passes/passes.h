// The passes. Each changes a graph in place, and keeps its results but for rounding.
#pragma once

#include "graph/node.h"

namespace sartor {

/// A step of the pipeline. `sartor inspect --stage` and `sartor-opt` know it by its name.
struct Pass {
  std::string_view name;
  std::function<void(const Graph &)> run;
};

/// Keeps the results of ops on float16 in float32, so that they cannot overflow between ops. They
/// are rounded where they become outputs or variables, or enter lists or leave branches and loops,
/// and also before each op that `rounds_operands` accepts.
void widen_float16(const Graph &graph,
                   const std::function<bool(const Node &)> &rounds_operands = nullptr);

/// Replaces each composite, but those that `keep` accepts, by its decomposition.
void decompose(const Graph &graph, const std::function<bool(const Node &)> &keep);

/// Folds constants, drops ops that do nothing, and merges equal ones. Does not change rounding.
void simplify(const Graph &graph);
/// The same, but it leaves a large constant in a smaller type that it is converted from.
void simplify_without_expanding(const Graph &graph);

/// Finds layer norm, softmax and log softmax where a model spells them out, and gives composites.
void recognize(const Graph &graph);

/// Moves scales and reshapes out of the way of attention's products, for any exporter's spelling.
void prepare_attention(const Graph &graph);

/// Moves the transposes around convolution and pooling towards the graph's edges, where they cancel
/// or stay, so that everything between them is channels-last.
void keep_channels_last(const Graph &graph);

/// The composites that an export keeps.
struct KeptComposites {
  /// Those that give channels-last data, and those that work alike on axes in any order.
  std::function<bool(const Node &)> gives_channels_last, ignores_order;
};
/// The same for an export, which also keeps each pooling whole.
void keep_channels_last_with(const Graph &graph, const KeptComposites &kept);

/// Computes only the position of a sequence that is read, as far back as that can be done.
void push_slices_down(const Graph &graph);

/// Moves pointwise ops ahead of a reshape that parts them from a matmul, whose kernel they then
/// join.
void extend_epilogues(const Graph &graph);

/// Folds scales and shifts of channels, such as batch norm, into the weights and bias before them.
void fold_channel_scales(const Graph &graph);

/// Takes a sum over all axes but a short last one, such as a bias's gradient, in two steps. Threads
/// then share out rows, and not the columns of each row.
void split_tall_sums(const Graph &graph);

/// Pads the input of a convolution with few channels ahead of time. Its taps are too short to pay
/// for a bounds check each.
void pad_shallow_convolutions(const Graph &graph);

/// Has products read float16 as it is, by a `dequantize_load`, where they would read its
/// conversion.
void read_half_operands(const Graph &graph);

/// Cuts the constants of products and lookups into parts of that many bytes at most.
void split_large_weights(const Graph &graph, int64_t max_bytes);

/// Puts every op that computes into a `stitched` region; see stitch.cpp for their forms. Without
/// `fuse`, each op gets a region of its own.
void stitch(const Graph &graph, bool fuse);

} // namespace sartor
