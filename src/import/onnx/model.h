// A parsed ONNX model, with the checks that need no graph to be built.
#pragma once

#include "import/onnx/labels.h"
#include "import/onnx/tensors.h"
#include "support/source_loc.h"

#include <mutex>
#include <tuple>

namespace sartor::onnx {

SourceLoc source_loc_of(const NodeProto &node);
/// As in ONNX Runtime, a domain that is not imported counts as its newest version.
int64_t opset_of(const NodeProto &node, const Opsets &opsets);
/// The op's name, with its domain in front unless that is the default one.
std::string qualified_op(const NodeProto &node);

/// A parsed model, and what can be told of it without building a graph.
class Model {
public:
  /// `path` locates external data, and is empty for a model in memory. Throws for a damaged file,
  /// an opset that is too new, or a model that, with its functions inlined, exceeds the node or
  /// nesting limit. Unsupported nodes are only listed.
  Model(const SharedBytes &bytes, const std::filesystem::path &path);

  /// Null where the node calls none of the model's functions.
  const FunctionProto *function_for(const NodeProto &node) const;
  /// Converts a sparse tensor to a dense array.
  Array read(const SparseTensorProto &sparse);

  /// Already tidied (see tidy.h), and with strings replaced (see labels.h).
  ModelProto proto;
  /// The class names behind the outputs that were strings or maps, and are now indices or scores.
  Labels labels;
  TensorReader tensors;
  /// A message for each node that has no import rule, in subgraphs and functions too, or that needs
  /// real strings.
  std::vector<std::string> unsupported;
  bool has_random_ops = false;
  /// Locked for each import after the first, since programs on several threads may share the model.
  std::mutex mutex;

private:
  /// Gives the number of nodes once functions are inlined.
  int64_t survey(const std::vector<NodeProto> &nodes, const Opsets &opsets, int depth);

  std::map<std::tuple<std::string, std::string, std::string>, const FunctionProto *> functions_;
  std::map<std::pair<const FunctionProto *, int>, int64_t> inlined_sizes_;
};

} // namespace sartor::onnx
