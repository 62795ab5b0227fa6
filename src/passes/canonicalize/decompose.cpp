#include "passes/passes.h"

#include "graph/element_types.h"
#include "graph/rewrite.h"

namespace sartor {

void decompose(const Graph &graph, const std::function<bool(const Node &)> &keep) {
  rewrite(graph, [&](const Node &node) -> Replacement {
    if (!needs_native_types(node) && (!node.def().traits.composite || keep(node))) return {};
    return decomposition_of(node);
  });
}

} // namespace sartor
