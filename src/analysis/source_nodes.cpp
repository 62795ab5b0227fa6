#include "analysis/source_nodes.h"

#include "graph/rewrite.h"
#include "graph/rules.h"

#include <set>

namespace sartor::analysis {
namespace {

SourceNode as_op(const Node &node) {
  SourceLoc source_loc = node.source_loc();
  std::string op = source_loc.op.empty() ? std::string(node.def().name) : source_loc.op;
  return {SourceNode::Kind::op, source_loc, op};
}

std::optional<SourceNode> as_port(const Node &node) {
  using Kind = SourceNode::Kind;
  auto port = [](Kind kind, const char *word, const std::string &name) {
    return SourceNode{kind, {word, name}, word};
  };
  if (auto op = node.as<ops::Input>()) return port(Kind::input, "input", op->name);
  if (auto op = node.as<ops::DefaultInput>()) return port(Kind::input, "input", op->name);
  if (auto op = node.as<ops::Variable>()) return port(Kind::variable, "variable", op->name);
  if (auto op = node.as<ops::Output>()) return port(Kind::output, "output", op->name);
  return std::nullopt;
}

/// The node's own operands, and the operands of the ops in its regions.
std::vector<Tensor> all_operands(const Node &node) {
  std::vector<Tensor> operands = node.operands();
  for (const Block &region : node.regions()) {
    for (const Node &inner : region.nodes())
      operands = joined(std::move(operands), all_operands(inner));
    operands = joined(std::move(operands), region.results());
  }
  return operands;
}

} // namespace

std::vector<SourceNode> source_nodes(const Graph &graph) {
  std::vector<SourceNode> nodes;
  std::unordered_map<const void *, size_t> owners;
  std::set<const void *> handed_on;
  for (const Node &op : body_of(graph).nodes()) {
    if (op.is<ops::Constant>() || op.is<ops::Check>()) continue;
    if (std::optional<SourceNode> port = as_port(op))
      nodes.push_back(*port);
    else if (nodes.empty() || nodes.back().source_loc != op.source_loc())
      nodes.push_back(as_op(op));
    SourceNode &node = nodes.back();
    node.ops.push_back(op);
    for (const Tensor &x : all_operands(op)) {
      auto owner = owners.find(id_of(x));
      if (owner == owners.end()) node.leaves.push_back(x);
      if (owner == owners.end() || owner->second == nodes.size() - 1) continue;
      handed_on.insert(id_of(x));
      if (!contains(node.sources, owner->second)) node.sources.push_back(owner->second);
    }
    for (const Tensor &x : op.results()) owners[id_of(x)] = nodes.size() - 1;
  }
  TensorNames names = names_of(graph);
  for (SourceNode &node : nodes)
    for (const Node &op : node.ops)
      for (const Tensor &x : op.results())
        if (auto entry = names.find(id_of(x)); entry != names.end() || handed_on.contains(id_of(x)))
          node.results.push_back(
              {x, entry == names.end() ? std::vector<std::string>() : entry->second});
  return nodes;
}

} // namespace sartor::analysis
