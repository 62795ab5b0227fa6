// Links a graph to the model that it was loaded from. A lazy graph knows only that link and its
// ports, and imports the model when anything else is asked of it.
#pragma once

#include "sartor/graph.h"

namespace sartor {

class ModelSource {
public:
  virtual ~ModelSource() = default;

  /// Returns a new graph of the model in each call. Thread-safe.
  virtual Graph import() const = 0;
};

/// One function's inputs and outputs. A run may leave out a default input.
struct FunctionPorts {
  std::vector<Port> inputs, default_inputs, outputs;
  std::map<std::string, PortDetails> details;
};
/// By function name; the main function's is empty.
using PortsByFunction = std::map<std::string, FunctionPorts>;

/// Does not import a lazy graph, whose `details` are then empty.
const PortsByFunction &ports_by_function(const Graph &graph);

/// `ports` must be those of the graph that `source` imports.
Graph lazy_graph(std::shared_ptr<const ModelSource> source, PortsByFunction ports);

/// Null for a graph that was not loaded through the compile cache, or has changed since. Does not
/// import a lazy graph.
std::shared_ptr<const ModelSource> model_source_of(const Graph &graph);
void set_model_source(const Graph &graph, std::shared_ptr<const ModelSource> source);

} // namespace sartor
