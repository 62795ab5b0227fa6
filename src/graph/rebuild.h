// Copies a graph through the builders, so that every type is inferred again from the operands.
#pragma once

#include "graph/rewrite.h"

namespace sartor {

/// Maps the tensors and symbols of a source graph to those of `target`.
struct Translation {
  /// Maps each tensor of `old` to its counterpart in `fresh`; throws if their numbers differ.
  /// `symbols` is a set of symbols. Where one is the size of an old tensor's axis, it is mapped to
  /// the fresh tensor's size on that axis.
  void take(const std::vector<Tensor> &old, const std::vector<Tensor> &fresh, const Shape &symbols);
  /// Replaces the symbols that `sizes` maps, and keeps the others.
  Shape resized(Shape shape) const;
  /// The node's operands and sizes, translated to `target`; its regions are not. Throws if an
  /// operand is not mapped.
  OpArgs args_of(const Node &node) const;
  /// Builds a copy of `node`, which must have no regions, in `target`. The caller maps the results,
  /// with `take`.
  std::vector<Tensor> add_op(const Node &node) const;

  Graph target;
  TensorMap tensors;
  /// What each symbol of the source stands for in `target`.
  std::map<std::string, Dim> sizes;
};

/// The nodes of `body`, with the inputs moved to the front. Inputs may share a symbol, so if a copy
/// drops one of them, another must bind the symbol before any op uses it.
std::vector<Node> with_inputs_first(const Block &body);

/// Rebuilds a block's ops at the insertion point, on the given arguments, and returns its results.
/// `symbols` is as in `Translation::take`, for the block's arguments.
using AddBlock = std::function<std::vector<Tensor>(const Block &, const std::vector<Tensor> &,
                                                   const Shape &symbols)>;

struct RebuildOptions {
  /// Values that replace these symbols.
  Bindings symbols = {};
  /// Constants that replace inputs, and replacements for the variables' initial values.
  NamedArrays constants = {}, variables = {};
  /// If set, only these nodes are built, all in the main function.
  std::function<bool(const Node &)> is_kept = nullptr;
  /// The names to give the copies of these source tensors. Inputs, outputs and variables keep
  /// theirs in any case.
  TensorNames names = {};
  /// If set, called for each kept node, nested ones too. It may build a replacement in the
  /// translation's `target`; otherwise the node is copied.
  std::function<Replacement(const Node &, Translation &, const AddBlock &)> intercept = nullptr;
};

/// Returns a new graph with the ops of `body`, and throws if a builder refuses one. `body` need not
/// be verified, provided that each op has its regions, and each block its yield.
Graph rebuild(const Block &body, const RebuildOptions &options);

/// Inlines a region of `node` at the graph's insertion point, with fresh symbols. Returns the
/// mapping of each tensor that the region defines or uses.
TensorMap inline_region(const Node &node, const Block &region,
                        const std::vector<Tensor> &arguments);

/// The nodes of `block`, without the `check` ops that `build` put before an op for its type rule.
/// Writers leave those out, since building the op again restores them.
std::vector<Node> stated_nodes(const Block &block);

} // namespace sartor
