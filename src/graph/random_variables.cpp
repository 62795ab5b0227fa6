#include "graph/random_variables.h"

#include "graph/rewrite.h"
#include "graph/rules.h"

#include <unordered_set>

namespace sartor {
namespace {

struct RandomVariableFinder {
  void visit(const Block &block, const std::function<bool(const Node &)> &counts) {
    for (const Node &node : block.nodes()) {
      if (counts && !counts(node)) continue;
      if (node.def().traits.draws) follow(node.operands()[0]);
      if (auto loop = node.as<ops::WhileLoop>())
        map_each(loop_initials, loop->body.arguments(), loop->initial);
      for (const Block &region : node.regions()) visit(region, counts);
    }
  }

  void follow(const Tensor &state) {
    if (state.type() != TensorType{DType::uint64, {3}} || !seen.insert(id_of(state)).second) return;
    if (auto op = match<ops::Variable>(state)) found.try_emplace(op->name, state);
    if (auto initial = loop_initials.find(id_of(state)); initial != loop_initials.end())
      follow(initial->second);
    std::optional<Node> node = producer_of(state);
    if (!node) return;
    for (const Tensor &operand : node->operands()) follow(operand);
    for (const Block &region : node->regions())
      for (const Tensor &result : region.results()) follow(result);
  }

  std::map<std::string, Tensor> found;
  TensorMap loop_initials;
  std::unordered_set<const void *> seen;
};

} // namespace

std::map<std::string, Tensor> random_variables(const Block &body,
                                               const std::function<bool(const Node &)> &counts) {
  RandomVariableFinder finder;
  finder.visit(body, counts);
  return finder.found;
}

} // namespace sartor
