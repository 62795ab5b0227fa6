#include "analysis/source_nodes.h"

#include "graph/rewrite.h"
#include "graph/rules.h"

namespace sartor::analysis {
namespace {

/// A source location ends with the op's name in parentheses.
std::string op_of(const Node &node) {
  std::string source_loc = node.source_loc();
  size_t bracket = source_loc.rfind('(');
  if (bracket == std::string::npos || !source_loc.ends_with(')'))
    return std::string(node.def().name);
  return source_loc.substr(bracket + 1, source_loc.size() - bracket - 2);
}

std::optional<SourceNode> as_port(const Node &node) {
  auto port = [](const char *kind, const std::string &name) {
    return SourceNode{message(kind, " ", quote(name)), kind};
  };
  if (auto op = node.as<ops::Input>()) return port("input", op->name);
  if (auto op = node.as<ops::DefaultInput>()) return port("input", op->name);
  if (auto op = node.as<ops::Variable>()) return port("variable", op->name);
  if (auto op = node.as<ops::Output>()) return port("output", op->name);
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
      nodes.push_back({op.source_loc(), op_of(op)});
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

std::vector<std::string> source_locs_in(std::string_view label,
                                        const std::set<std::string, std::less<>> &source_locs) {
  std::vector<std::string> found;
  // A name may hold the separators too.
  auto is_start = [&](size_t at) {
    return at >= 2 && label[at - 1] == ' ' && (label[at - 2] == ',' || label[at - 2] == ':');
  };
  for (size_t start = 0; start < label.size(); ++start)
    for (size_t end = start; is_start(start) && end < label.size();) {
      end = std::min(label.find(", ", end + 1), label.size());
      if (auto entry = source_locs.find(label.substr(start, end - start));
          entry != source_locs.end()) {
        found.push_back(*entry);
        start = end;
      }
    }
  return found;
}

} // namespace sartor::analysis
