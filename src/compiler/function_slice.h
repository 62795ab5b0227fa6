#pragma once

#include "graph/node.h"

#include <set>
#include <unordered_set>

namespace sartor {

/// The nodes that one function of a graph needs: its own ports and assignments, the variables, and
/// all that those use, which may include the inputs of other functions.
class FunctionSlice {
public:
  /// `function` is empty for the main one.
  FunctionSlice(const Graph &graph, std::string function);

  bool contains(const Node &node) const { return is_whole_ || nodes_.contains(node.id()); }
  /// The variables that the function assigns in the regions of `node`.
  std::vector<Tensor> assigned_in(const Node &node) const;

private:
  void add_block(const Block &block);
  bool is_needed(const Node &node) const;
  bool is_own(const Node &node) const;

  std::string function_;
  bool is_whole_;
  std::unordered_set<const void *> nodes_, tensors_;
  std::set<std::string> symbols_, bound_symbols_;
};

} // namespace sartor
