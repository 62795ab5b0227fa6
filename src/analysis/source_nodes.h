// Groups a graph's ops by the node of the source model from which they were imported.
#pragma once

#include "graph/node.h"

namespace sartor::analysis {

struct SourceNode {
  struct Result {
    Tensor tensor;
    std::vector<std::string> names;
  };

  enum class Kind : uint8_t { op, input, variable, output };

  Kind kind;
  SourceLoc source_loc;
  /// The op's name in the source model, such as "Conv", or else the name of `kind`.
  std::string op;
  /// Consecutive ops with this source location, without constants and checks.
  std::vector<Node> ops = {};
  /// `sources` has the indices of the earlier nodes that this node reads, and `leaves` the other
  /// tensors that it reads.
  std::vector<size_t> sources = {};
  std::vector<Tensor> leaves = {};
  /// The results of `ops` that have a name, or that a later node reads.
  std::vector<Result> results = {};
};

/// The nodes in graph order. Inputs, variables and outputs are nodes too.
std::vector<SourceNode> source_nodes(const Graph &graph);

} // namespace sartor::analysis
