// Handles for reading a graph. They hide MLIR's headers, so that passes and back ends compile fast.
// A handle keeps its graph alive, but dangles once its op is erased. A region is a block nested in
// an op, such as a branch, a loop's body or the body of a `stitched` op.
#pragma once

#include "graph/op_def.h"
#include "support/source_loc.h"

namespace sartor {

class Node;

/// Nodes in order: a function's body, or a region of an op.
class Block {
public:
  std::vector<Tensor> arguments() const;
  /// Without the `yield` at the end.
  std::vector<Node> nodes() const;
  /// The operands of the `yield`.
  std::vector<Tensor> results() const;

private:
  friend struct Handles;

  std::shared_ptr<GraphState> graph_;
  void *block_ = nullptr;
};

/// An op's arguments, in the order of its schema. Each operand is a list of tensors.
struct OpArgs {
  std::vector<std::vector<Tensor>> operands;
  std::vector<Attribute> attributes;
  std::vector<Block> regions;
};

/// One op in a graph.
class Node {
public:
  const OpDef &def() const;
  OpArgs args() const;
  /// The tensors of all operands, as one flat list.
  std::vector<Tensor> operands() const;
  std::vector<Tensor> results() const;
  /// The first result.
  Tensor result() const;
  std::vector<Block> regions() const;
  /// The source location: a node of the model, or the file and line of a builder call.
  SourceLoc source_loc() const;
  Graph graph() const;
  /// Identifies the node for as long as it exists.
  const void *id() const { return op_; }

  template <typename Op>
  bool is() const {
    return &def() == &Op::def;
  }
  /// The operands and attributes by name, if this is an `Op`.
  template <typename Op>
  std::optional<Op> as() const {
    return is<Op>() ? std::optional(Op::read(args())) : std::nullopt;
  }

private:
  friend struct Handles;

  std::shared_ptr<GraphState> graph_;
  void *op_ = nullptr;
};

/// Whether `node` is one of `Ops`.
template <typename... Ops>
bool is_any(const Node &node) {
  return (node.is<Ops>() || ...);
}

Block body_of(const Graph &graph);
Graph graph_of(const Tensor &tensor);
/// Identifies the tensor for as long as it exists.
const void *id_of(const Tensor &tensor);
/// Empty for a block's argument.
std::optional<Node> producer_of(const Tensor &tensor);
/// One entry for each use.
std::vector<Node> users_of(const Tensor &tensor);
bool has_one_use(const Tensor &tensor);
std::vector<TensorType> types_of(const std::vector<Tensor> &tensors);

/// The data-dependent symbols that the node gives values to in a run. The result is a list of bare
/// symbols, and not a tensor's shape.
Shape symbols_bound_by(const Node &node);
/// A structural key: equal for two blocks of one graph that apply the same ops, with the same
/// attributes and types, to their arguments. The block must use no outer values. Nested regions are
/// not compared.
std::vector<const void *> structure_of(const Block &block);

/// The op that produces `tensor`, if it is an `Op`.
template <typename Op>
std::optional<Op> match(const Tensor &tensor) {
  std::optional<Node> node = producer_of(tensor);
  return node ? node->as<Op>() : std::nullopt;
}

/// The value of a float constant that has one element.
std::optional<double> float_scalar(const Tensor &tensor);

} // namespace sartor
