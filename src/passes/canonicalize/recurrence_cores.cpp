#include "passes/passes.h"

#include "graph/recurrence/core.h"
#include "graph/rewrite.h"

namespace sartor {

void form_recurrence_cores(const Graph &graph, const std::function<bool(const Node &)> &keep) {
  rewrite(graph, [&](const Node &node) -> Replacement {
    if (!has_recurrence_core(node, false)) return {};
    Tensor trace = build_recurrence_core(node, false);
    return keep(producer_of(trace).value()) ? sequence_results(trace) : Replacement();
  });
}

} // namespace sartor
