// Builds a graph again through the builders, so that each type follows anew from the operands.
#pragma once

#include "graph/rewrite.h"

namespace sartor {

/// What the tensors and the symbols of one graph have become in another.
struct Translation {
  /// Maps `old` to `fresh`, and each of `symbols` that is one of their sizes likewise.
  void take(const std::vector<Tensor> &old, const std::vector<Tensor> &fresh, const Shape &symbols);
  Shape resized(Shape shape) const;
  /// The node's arguments, as the target has them.
  OpArgs args_of(const Node &node) const;
  /// For an op without regions.
  std::vector<Tensor> add_op(const Node &node) const;

  Graph target;
  TensorMap tensors;
  std::map<std::string, Dim> sizes;
};

/// The inputs come first: one of them may bind a symbol that an earlier op took from another's.
std::vector<Node> with_inputs_first(const Block &body);

/// Builds a block's ops again on these arguments, whose sizes `symbols` stand for.
using AddBlock = std::function<std::vector<Tensor>(const Block &, const std::vector<Tensor> &,
                                                   const Shape &symbols)>;

struct RebuildOptions {
  Bindings symbols = {};
  /// In place of inputs, and of the variables' initial values.
  NamedArrays constants = {}, variables = {};
  /// If set, only these nodes are built, all in the main function.
  std::function<bool(const Node &)> is_kept = nullptr;
  TensorNames names = {};
  /// If set, it may build something else for a node.
  std::function<Replacement(const Node &, Translation &, const AddBlock &)> intercept = nullptr;
};

/// `body` need not be verified, provided that each op has its regions, and each block its yield.
Graph rebuild(const Block &body, const RebuildOptions &options);

/// Builds a region of `node` again where the next op of its graph goes, with symbols of its own.
/// Gives what each tensor of the region, or that it uses, has become.
TensorMap inline_region(const Node &node, const Block &region,
                        const std::vector<Tensor> &arguments);

/// The nodes of `block`, without the checks that building the next op would add by itself.
std::vector<Node> stated_nodes(const Block &block);

} // namespace sartor
