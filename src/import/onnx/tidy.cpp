#include "import/onnx/tidy.h"

#include <set>
#include <unordered_map>

namespace sartor::onnx {
namespace {

using NameSet = std::unordered_set<std::string>;

/// Depth first, so that sorted nodes stay as they are. The importer reports a cycle.
void sort_nodes(std::vector<NodeProto> &nodes) {
  std::unordered_map<std::string_view, size_t> producers;
  for (size_t i = 0; i < nodes.size(); ++i)
    for (const std::string &name : nodes[i].outputs)
      if (!name.empty()) producers.emplace(name, i);
  enum class State : uint8_t { unseen, open, placed };
  std::vector<State> states(nodes.size(), State::unseen);
  std::vector<size_t> stack, order;
  for (size_t i = nodes.size(); i-- > 0;) stack.push_back(i);
  while (!stack.empty()) {
    size_t next = stack.back();
    if (states[next] == State::unseen) {
      states[next] = State::open;
      for (const std::string &name : names_read_by(nodes[next]))
        if (auto entry = producers.find(name);
            entry != producers.end() && states[entry->second] == State::unseen)
          stack.push_back(entry->second);
      continue;
    }
    if (std::exchange(states[next], State::placed) == State::open) order.push_back(next);
    stack.pop_back();
  }
  std::vector<NodeProto> sorted;
  sorted.reserve(nodes.size());
  for (size_t i : order) sorted.push_back(std::move(nodes[i]));
  nodes = std::move(sorted);
}

/// As in ONNX Runtime, Constant nodes count as initializers that come after the others.
void keep_last_definitions(GraphProto &graph) {
  std::unordered_map<std::string, int64_t> remaining;
  for (const TensorProto &tensor : graph.initializers) ++remaining[tensor.name];
  for (const NodeProto &node : graph.nodes)
    if (is_constant_node(node)) ++remaining[node.outputs[0]];
  std::erase_if(graph.initializers,
                [&](const TensorProto &tensor) { return --remaining[tensor.name] > 0; });
  std::erase_if(graph.nodes, [&](const NodeProto &node) {
    return is_constant_node(node) && --remaining[node.outputs[0]] > 0;
  });
}

bool has_unsupported_type(const TensorProto &tensor) {
  return tensor.data_type == string_type || tensor.data_type == complex128_type;
}

bool is_unsupported_constant(const NodeProto &node) {
  return is_constant_node(node) &&
         std::ranges::any_of(node.attributes, [](const AttributeProto &attribute) {
           return attribute.name.starts_with("value_string") ||
                  (attribute.tensor && has_unsupported_type(*attribute.tensor));
         });
}

/// A subgraph's inputs are positional, so inputs are removed only from the main graph.
void drop_unused_constants(GraphProto &graph, bool is_main) {
  if (std::ranges::none_of(graph.initializers, has_unsupported_type) &&
      std::ranges::none_of(graph.nodes, is_unsupported_constant))
    return;
  NameSet used = names_read_in(graph);
  std::erase_if(graph.initializers, [&](const TensorProto &tensor) {
    if (!has_unsupported_type(tensor) || used.contains(tensor.name)) return false;
    std::erase_if(graph.inputs, [&](const ValueInfoProto &input) {
      return is_main && input.name == tensor.name;
    });
    return true;
  });
  std::erase_if(graph.nodes, [&](const NodeProto &node) {
    return is_unsupported_constant(node) && !used.contains(node.outputs[0]);
  });
}

void tidy_graph(GraphProto &graph, bool is_main);

void tidy_nodes(std::vector<NodeProto> &nodes) {
  for (NodeProto &node : nodes) {
    // Tools store private annotations in these attributes.
    std::erase_if(node.attributes,
                  [](const AttributeProto &attribute) { return attribute.name.starts_with("__"); });
    for (AttributeProto &attribute : node.attributes)
      for (GraphProto &subgraph : attribute.graphs) tidy_graph(subgraph, false);
  }
  sort_nodes(nodes);
}

void tidy_graph(GraphProto &graph, bool is_main) {
  keep_last_definitions(graph);
  drop_unused_constants(graph, is_main);
  tidy_nodes(graph.nodes);
}

} // namespace

bool is_constant_node(const NodeProto &node) {
  return node.op_type == "Constant" && node.domain.empty() && node.outputs.size() == 1;
}

std::vector<std::string> names_read_by(const NodeProto &node) {
  std::vector<std::string> names = node.inputs;
  for (const AttributeProto &attribute : node.attributes)
    for (const GraphProto &graph : attribute.graphs) {
      NameSet outer = names_read_in(graph);
      for (const ValueInfoProto &input : graph.inputs) outer.erase(input.name);
      for (const TensorProto &tensor : graph.initializers) outer.erase(tensor.name);
      for (const SparseTensorProto &tensor : graph.sparse_initializers)
        outer.erase(tensor.values.name);
      for (const NodeProto &inner : graph.nodes)
        for (const std::string &name : inner.outputs) outer.erase(name);
      // Sorted, since the order of the nodes must not depend on a hash.
      names = joined(std::move(names), std::set<std::string>(outer.begin(), outer.end()));
    }
  return names;
}

NameSet names_read_in(const GraphProto &graph) {
  NameSet names;
  for (const NodeProto &node : graph.nodes)
    for (std::string &name : names_read_by(node)) names.insert(std::move(name));
  for (const ValueInfoProto &output : graph.outputs) names.insert(output.name);
  return names;
}

void tidy(ModelProto &model) {
  tidy_graph(model.graph, true);
  for (FunctionProto &function : model.functions) {
    function.opsets.insert(model.opsets.begin(), model.opsets.end());
    tidy_nodes(function.nodes);
  }
}

} // namespace sartor::onnx
