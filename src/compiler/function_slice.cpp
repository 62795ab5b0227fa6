#include "compiler/function_slice.h"

#include "graph/rules.h"
#include "support/shape/polynomial.h"

namespace sartor {
namespace {

bool is_input(const Node &node) { return node.is<ops::Input>() || node.is<ops::DefaultInput>(); }

} // namespace

FunctionSlice::FunctionSlice(const Graph &graph, const std::string &function)
    : function_(function == main_function ? "" : function),
      is_whole_(graph.functions().size() == 1) {
  if (is_whole_) return;
  add_block(body_of(graph));
}

bool FunctionSlice::is_own(const Node &node) const {
  bool has_function = is_input(node) || node.is<ops::Output>() || node.is<ops::Assign>();
  return has_function && std::get<std::string>(node.args().attributes.back()) == function_;
}

std::vector<Tensor> FunctionSlice::assigned_in(const Node &node) const {
  std::vector<Tensor> variables;
  for (const Block &region : node.regions())
    for (const Node &inner : region.nodes()) {
      bool assigns = inner.is<ops::Assign>() && is_own(inner);
      for (const Tensor &variable : assigns ? std::vector{inner.operands()[0]} : assigned_in(inner))
        if (std::ranges::find(variables, id_of(variable), id_of) == variables.end())
          variables.push_back(variable);
    }
  return variables;
}

bool FunctionSlice::is_result(const Node &node) const {
  return (is_own(node) && !is_input(node)) || !assigned_in(node).empty();
}

bool FunctionSlice::is_needed(const Node &node) const {
  auto is_used = [&](const Tensor &result) { return tensors_.contains(id_of(result)); };
  auto is_wanted = [&](const Dim &symbol) { return symbols_.contains(symbol.symbol()); };
  return is_own(node) || node.is<ops::Variable>() || node.is<ops::Failure>() ||
         std::ranges::any_of(node.results(), is_used) || !assigned_in(node).empty() ||
         std::ranges::any_of(symbols_bound_by(node), is_wanted);
}

void FunctionSlice::add_block(const Block &block) {
  for (const Tensor &result : block.results()) tensors_.insert(id_of(result));
  std::vector<Node> nodes = block.nodes();
  bool is_kept = false;
  for (const Node &node : nodes | std::views::reverse) {
    // A check is kept exactly if the op after it is.
    if (!node.is<ops::Check>()) is_kept = is_needed(node);
    if (!is_kept) continue;
    nodes_.insert(node.id());
    for (const Tensor &operand : node.operands()) tensors_.insert(id_of(operand));
    for (const Attribute &attribute : node.args().attributes)
      for (const Dim &size : sizes_in(attribute))
        for (std::string &symbol : symbols_in(size)) symbols_.insert(std::move(symbol));
    for (const Block &region : node.regions()) add_block(region);
    if (is_input(node))
      for (const Dim &size : node.result().type().shape) bound_symbols_.insert(size.symbol());
  }
  // A symbol that none of these inputs has comes from the first other input that has it.
  for (const Node &node : nodes) {
    if (!is_input(node)) continue;
    for (const Dim &size : node.result().type().shape)
      if (symbols_.contains(size.symbol()) && bound_symbols_.insert(size.symbol()).second)
        nodes_.insert(node.id());
  }
}

} // namespace sartor
