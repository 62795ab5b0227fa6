#include "passes/passes.h"

#include "graph/rewrite.h"

namespace sartor {

void decompose(const Graph &graph, const std::function<bool(const Node &)> &keep) {
  rewrite(graph, [&](const Node &node) -> Replacement {
    if (!node.def().traits.composite || keep(node)) return {};
    return node.def().decompose(node.args());
  });
}

} // namespace sartor
