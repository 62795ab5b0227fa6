// A model as its author knows it: one node for all the ops that an importer made of it.
#pragma once

#include "graph/node.h"
#include "sartor/models.h"

#include <set>

namespace sartor::cli {

struct SourceNode {
  struct Result {
    Tensor tensor;
    std::vector<std::string> names;
  };

  std::string source_loc;
  /// Such as "Conv".
  std::string op;
  std::vector<Node> ops = {};
  /// The numbers of the earlier nodes that it reads, and the other tensors that it does.
  std::vector<size_t> sources = {};
  std::vector<Tensor> leaves = {};
  std::vector<Result> results = {};
};

/// In order. Inputs, variables and outputs are nodes too, with those words as their ops.
std::vector<SourceNode> source_nodes(const Graph &graph);

/// The nodes that a kernel's label names, among `source_locs`.
std::vector<std::string> source_locs_in(std::string_view label,
                                        const std::set<std::string, std::less<>> &source_locs);

/// The function that a command looks into, as the main one of a graph in which all ranks are known.
struct Subject {
  Subject(const Graph &model, const ModelArguments &arguments);

  Graph graph;
  /// Those that it takes, and the values of their symbols.
  NamedValues inputs;
  Bindings sizes;
  /// With nothing left to pin.
  CompileOptions options;
};

} // namespace sartor::cli
