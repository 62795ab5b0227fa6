// Selects the nodes that belong to one function of a graph with several functions.
#pragma once

#include "graph/node.h"

#include <set>
#include <unordered_set>

namespace sartor {

/// The nodes that one function needs: its own inputs, outputs and assignments, the variables, and
/// their transitive dependencies, which may include the inputs of other functions. In a graph of
/// one function, that is every node.
class FunctionSlice {
public:
  FunctionSlice(const Graph &graph, const std::string &function);

  bool contains(const Node &node) const { return is_whole_ || nodes_.contains(node.id()); }
  /// The variables that the function assigns in the branches or the body of `node`, at any depth.
  std::vector<Tensor> assigned_in(const Node &node) const;
  /// Whether `node` is an output of the function, is one of its assignments, or contains one.
  bool is_result(const Node &node) const;

private:
  void add_block(const Block &block);
  bool is_needed(const Node &node) const;
  bool is_own(const Node &node) const;

  /// The function's name, as the ops' `function` attribute has it.
  std::string function_;
  bool is_whole_;
  std::unordered_set<const void *> nodes_, tensors_;
  std::set<std::string> symbols_, bound_symbols_;
};

} // namespace sartor
