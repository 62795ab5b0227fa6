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

/// Applies `rule` to each node in order, including those in branches and loops, but not inside
/// `stitched` ops. It also visits the nodes that the rule builds, so the rule must not match its
/// own output forever. Replacements must keep their types, though a size may be written
/// differently. Nodes that a replacement leaves unused are erased at once, and other dead code at
/// the end.
void rewrite(const Graph &graph, const RewriteRule &rule);

/// Replaces all uses of `node` with `results`, which must have the same types, and erases it.
void replace_node(const Node &node, const std::vector<Tensor> &results);

/// Moves `nodes`, in that order, into the body of a new op of the kind `def`, which takes the place
/// of `place`, one of them. The op's results stand for the nodes' results that are used outside.
/// The caller ensures that their operands are defined by then, except for constants.
void enclose_nodes(const std::vector<Node> &nodes, const Node &place, const OpDef &def,
                   const std::vector<Attribute> &attributes);

void remove_dead_code(const Graph &graph);
/// Keeps the first of each set of ops with equal operands and attributes. Ops with regions are not
/// merged, nor are values inside a `stitched` op.
void remove_common_subexpressions(const Graph &graph);

/// Maps tensors of one graph or block, keyed by `id_of`, to their counterparts in another.
using TensorMap = std::unordered_map<const void *, Tensor>;

void map_each(TensorMap &map, const std::vector<Tensor> &from, const std::vector<Tensor> &to);
/// The counterpart of each tensor. Throws if `map` lacks one.
std::vector<Tensor> mapped(const TensorMap &map, std::vector<Tensor> tensors);

/// Builds `node` and its regions again in `target`, on the mapped operands, and adds its results to
/// `map`. Types are inferred again, but symbols and attributes stay as they are; see rebuild.h to
/// change those. Throws if an operand is not mapped.
void replay(const Node &node, const Graph &target, TensorMap &map);
/// A copy of `source` with IR of its own; large constants are shared. Tensor names, port details
/// and `source_of` are not copied.
Graph copy_graph(const Graph &source);

} // namespace sartor
