#include "autodiff/differentiate.h"

#include "autodiff/backward.h"

namespace sartor {
namespace {

/// In graph order, so that a gradient is built before a higher-order gradient that depends on it.
std::vector<Node> gradient_nodes(const Block &block) {
  std::vector<Node> found;
  for (const Node &node : block.nodes()) {
    for (const Block &region : node.regions())
      found = joined(std::move(found), gradient_nodes(region));
    if (node.is<ops::Differentiate>()) found.push_back(node);
  }
  return found;
}

std::vector<Tensor> backward_pass(const ops::Differentiate &op, Substitutes &substitutes) {
  Backward backward(substitutes, op.xs, {});
  backward.run({op.y}, {broadcast_to(op.dy ? op.dy : scalar_like(op.y, 1), op.y.shape())});
  return backward.gradients_of(op.xs);
}

} // namespace

bool has_gradients(const Block &block) { return !gradient_nodes(block).empty(); }

void differentiate(const Graph &graph) {
  std::vector<Node> nodes = gradient_nodes(body_of(graph));
  if (nodes.empty()) return;
  for (const Node &node : nodes) {
    Substitutes substitutes;
    std::vector<Tensor> results = build_before(node, [&] {
      std::vector<Tensor> gradients = in_context(node.source_loc(), [&] {
        return backward_pass(ops::Differentiate::read(node.args()), substitutes);
      });
      for (size_t i = 0; i < gradients.size(); ++i)
        gradients[i] = kept_apart(node.results()[i], gradients[i]);
      return gradients;
    });
    replace_node(node, results);
    for (const auto &[forward, tensors] : substitutes) replace_node(forward, tensors);
  }
  discard_loose_blocks(graph);
  remove_dead_code(graph);
}

Tensor kept_apart(const Tensor &old, const Tensor &fresh) {
  bool is_asked_for = std::ranges::any_of(users_of(old), &Node::is<ops::Differentiate>);
  return is_asked_for ? identity(fresh) : fresh;
}

} // namespace sartor
