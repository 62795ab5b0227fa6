// Changes a graph in place. Only the compiler's own copy of a graph is ever changed.
#pragma once

#include "graph/builder.h"

namespace sartor {

/// The replacements for a node's results. A default-constructed one leaves the node unchanged.
struct Replacement {
  Replacement() = default;
  Replacement(const Tensor &tensor) : tensors(std::vector{tensor}) {}
  Replacement(std::vector<Tensor> results) : tensors(std::move(results)) {}

  std::optional<std::vector<Tensor>> tensors;
};

/// Ops that a rule builds are inserted before the node, and take the node's source location.
using RewriteRule = std::function<Replacement(const Node &)>;

/// Applies `rule` to each node in order, including nodes in nested blocks and nodes that the rule
/// builds. Nodes that a replacement leaves unused are erased at once.
void rewrite(const Graph &graph, const RewriteRule &rule);

/// Replaces all uses of `node` with `results`, which must have the same types, and erases it.
void replace_node(const Node &node, const std::vector<Tensor> &results);

/// Moves `nodes`, in that order, into the body of a new op of the kind `def`, which takes the place
/// of `place`, one of them. The op's results stand for the nodes' results that are used outside.
/// The caller ensures that their operands are defined by then, except for constants.
void enclose_nodes(const std::vector<Node> &nodes, const Node &place, const OpDef &def,
                   const std::vector<Attribute> &attributes);

void remove_dead_code(const Graph &graph);
/// Keeps the first of each set of equal nodes.
void remove_common_subexpressions(const Graph &graph);

/// Maps tensors of one graph or block to their counterparts in another.
using TensorMap = std::unordered_map<const void *, Tensor>;

void map_each(TensorMap &map, const std::vector<Tensor> &from, const std::vector<Tensor> &to);
std::vector<Tensor> mapped(const TensorMap &map, std::vector<Tensor> tensors);

/// Builds `node` again in `target`, on the mapped operands. Its results are added to `map`.
void replay(const Node &node, const Graph &target, TensorMap &map);
/// An independent copy of `source`. Tensor names are not copied.
Graph copy_graph(const Graph &source);

} // namespace sartor
