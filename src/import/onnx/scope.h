#pragma once

#include "import/onnx/model.h"
#include "reference/known_values.h"

namespace sartor::onnx {

/// What all scopes of one import share.
struct Import {
  Model &model;
  Graph graph;
  KnownValues &known;
  /// A variable, where the model has random ops.
  Tensor counter = {};
  /// The faults that refuse the model, even where they are in a branch that no run may take.
  std::vector<std::string> problems = {};
};

/// Thrown for a node that cannot be built because of a fault that is already among the problems.
struct Skipped : std::exception {};

/// The names of one graph, subgraph or function call, and the building of its nodes.
class Scope {
public:
  Scope(Import &import, const Opsets &opsets) : import(import), opsets_(opsets) {}

  /// No tensor stands for an input of a function that the call left out.
  void define(const std::string &name, const Tensor &tensor);
  /// Where `name` is still undefined, its users are skipped.
  void abandon(const std::string &name) { values_.try_emplace(name); }
  bool defines(const std::string &name) const { return values_.contains(name); }
  Tensor value(const std::string &name) const;

  /// What the node that is being built is called.
  const std::string &source_loc() const { return source_loc_; }

  void add_node(const NodeProto &node);
  std::vector<Tensor> read_subgraph(const GraphProto &graph, const std::vector<Tensor> &inputs);

  Import &import;

private:
  [[noreturn]] void refuse(const std::string &problem) const;
  std::vector<Tensor> apply_rule(const NodeProto &node, const std::vector<Tensor> &inputs);
  std::vector<Tensor> call(const FunctionProto &function, const NodeProto &node,
                           const std::vector<Tensor> &inputs) const;
  NodeProto with_caller_attributes(NodeProto node) const;

  const Opsets &opsets_;
  const Scope *outer_ = nullptr;
  /// In a function: the calls that led here, and the attributes of the last with their defaults.
  std::string callers_;
  std::map<std::string, const AttributeProto *> attributes_;
  std::string source_loc_;
  std::unordered_map<std::string, std::optional<Tensor>> values_;
};

/// The declared type. A tensor's axes without a name get symbols made from `name`.
TensorType declared_type(const TypeProto &type, const std::string &name);

} // namespace sartor::onnx
