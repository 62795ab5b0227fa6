// Groups a graph's ops by the node of the source model from which they were imported.
#pragma once

#include "graph/node.h"

#include <set>

namespace sartor::analysis {

struct SourceNode {
  struct Result {
    Tensor tensor;
    std::vector<std::string> names;
  };

  std::string source_loc;
  /// The op's name in the source model, such as "Conv".
  std::string op;
  std::vector<Node> ops = {};
  /// `sources` has the indices of the earlier nodes that this node reads, and `leaves` the other
  /// tensors that it reads.
  std::vector<size_t> sources = {};
  std::vector<Tensor> leaves = {};
  std::vector<Result> results = {};
};

/// The nodes in graph order. Inputs, variables and outputs are nodes too, with those words as `op`.
std::vector<SourceNode> source_nodes(const Graph &graph);

/// The members of `source_locs` that a kernel's label names.
std::vector<std::string> source_locs_in(std::string_view label,
                                        const std::set<std::string, std::less<>> &source_locs);

} // namespace sartor::analysis
