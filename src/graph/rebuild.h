// Copies a graph through the builders, so that every type is inferred again from the operands.
#pragma once

#include "graph/rewrite.h"

namespace sartor {

/// Maps the tensors and symbols of a source graph to those of `target`.
struct Translation {
  /// Maps each tensor of `old` to its counterpart in `fresh`. Each of `symbols` that is a size of
  /// an old tensor is mapped to the fresh tensor's size.
  void take(const std::vector<Tensor> &old, const std::vector<Tensor> &fresh, const Shape &symbols);
  Shape resized(Shape shape) const;
  /// The node's arguments, translated to `target`.
  OpArgs args_of(const Node &node) const;
  /// Builds a copy of `node`, which must have no regions, in `target`.
  std::vector<Tensor> add_op(const Node &node) const;

  Graph target;
  TensorMap tensors;
  std::map<std::string, Dim> sizes;
};

/// The nodes of `body` with the inputs first, since an input may bind a symbol that an earlier op
/// took from another input.
std::vector<Node> with_inputs_first(const Block &body);

/// Rebuilds a block's ops on the given arguments. `symbols` are those that stand for the arguments'
/// sizes.
using AddBlock = std::function<std::vector<Tensor>(const Block &, const std::vector<Tensor> &,
                                                   const Shape &symbols)>;

struct RebuildOptions {
  Bindings symbols = {};
  /// Constants that replace inputs, and replacements for the variables' initial values.
  NamedArrays constants = {}, variables = {};
  /// If set, only these nodes are built, all in the main function.
  std::function<bool(const Node &)> is_kept = nullptr;
  TensorNames names = {};
  /// If set, called for each node, and may build a replacement for it.
  std::function<Replacement(const Node &, Translation &, const AddBlock &)> intercept = nullptr;
};

/// `body` need not be verified, provided that each op has its regions, and each block its yield.
Graph rebuild(const Block &body, const RebuildOptions &options);

/// Inlines a region of `node` at the graph's insertion point, with fresh symbols. Returns the
/// mapping of each tensor that the region defines or uses.
TensorMap inline_region(const Node &node, const Block &region,
                        const std::vector<Tensor> &arguments);

/// The nodes of `block`, without the checks that building the next op would add anyway.
std::vector<Node> stated_nodes(const Block &block);

} // namespace sartor
