#include "graph/ir/model_source.h"

#include "graph/ir/dialect.h"
#include "support/platform/fork_safety.h"

namespace sartor {

/// What the copies of a lazy `Graph` share.
struct LazyGraph {
  std::shared_ptr<const ModelSource> source;
  PortsByFunction ports;
  /// Several threads may compile one graph at once.
  PerProcess<std::mutex> importing;
  /// Written once, before `is_imported` is set.
  std::shared_ptr<GraphState> state;
  std::atomic<bool> is_imported = false;
};

namespace {

/// A lazy graph's `state_` is a null pointer with this deleter. So `Graph`, whose layout is public,
/// needs no member for it.
struct LazyGraphOwner {
  std::shared_ptr<LazyGraph> lazy;

  void operator()(GraphState *) const {}
};

/// Null once the graph has a state.
const LazyGraph *unimported(const Graph &graph) {
  const LazyGraph *lazy = Handles::lazy(graph);
  return lazy && !lazy->is_imported ? lazy : nullptr;
}

} // namespace

LazyGraph *Handles::lazy(const Graph &graph) {
  return graph.state_ ? nullptr : std::get_deleter<LazyGraphOwner>(graph.state_)->lazy.get();
}

Graph Handles::graph(std::shared_ptr<LazyGraph> lazy) {
  return Graph(std::shared_ptr<GraphState>(nullptr, LazyGraphOwner{std::move(lazy)}));
}

GraphState &Handles::imported_state(LazyGraph &lazy) {
  if (lazy.is_imported) return *lazy.state;
  std::scoped_lock lock(lazy.importing.get());
  if (!lazy.is_imported) {
    lazy.state = lazy.source->import().state_;
    lazy.state->model_source = std::move(lazy.source);
    lazy.is_imported = true;
  }
  return *lazy.state;
}

const PortsByFunction &ports_by_function(const Graph &graph) {
  const LazyGraph *lazy = unimported(graph);
  return lazy ? lazy->ports : Handles::state(graph).ports;
}

Graph lazy_graph(std::shared_ptr<const ModelSource> source, PortsByFunction ports) {
  auto lazy = std::make_shared<LazyGraph>();
  lazy->source = std::move(source);
  lazy->ports = std::move(ports);
  return Handles::graph(std::move(lazy));
}

std::shared_ptr<const ModelSource> model_source_of(const Graph &graph) {
  if (LazyGraph *lazy = Handles::lazy(graph)) {
    std::scoped_lock lock(lazy->importing.get());
    if (!lazy->is_imported) return lazy->source;
  }
  return Handles::state(graph).model_source;
}

void set_model_source(const Graph &graph, std::shared_ptr<const ModelSource> source) {
  Handles::state(graph).model_source = std::move(source);
}

} // namespace sartor
