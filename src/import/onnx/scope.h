// Name resolution and shared state for the import of an ONNX model.
#pragma once

#include "import/onnx/model.h"
#include "reference/known_values.h"

namespace sartor::onnx {

/// What all scopes of one import share.
struct Import {
  Model &model;
  Graph graph;
  KnownValues &known;
  /// The variable that counts random draws. Set only if the model has random ops.
  Tensor counter = {};
  /// Errors that make the import fail, even if they are in a branch that might never run.
  std::vector<std::string> problems = {};
};

/// Thrown for a node that cannot be built because of an error already in `Import::problems`.
struct Skipped : std::exception {};

/// The symbol table of one graph, subgraph or function call. Also imports its nodes.
class Scope {
public:
  Scope(Import &import, const Opsets &opsets) : import(import), opsets_(opsets) {}

  /// An empty handle defines a function input that the call omitted. If this scope has the name
  /// already, records a problem and throws `Skipped`.
  void define(const std::string &name, const Tensor &tensor);
  /// Marks `name` as failed unless it is already defined, so that nodes that use it are skipped.
  void abandon(const std::string &name) { values_.try_emplace(name); }
  /// Looks only in this scope.
  bool defines(const std::string &name) const { return values_.contains(name); }
  /// Looks in this scope and then in the enclosing graphs'. Throws `Skipped` for an abandoned name,
  /// and also, after recording a problem, for an unknown one.
  Tensor value(const std::string &name) const;

  /// The source location of the node that is being built.
  const SourceLoc &source_loc() const { return source_loc_; }

  /// Builds the node, or inlines the function that it calls, and defines its outputs.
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
  /// In a function: the call stack, and the innermost call's attributes, with defaults.
  std::vector<SourceLoc> callers_;
  std::map<std::string, const AttributeProto *> attributes_;
  SourceLoc source_loc_;
  std::unordered_map<std::string, std::optional<Tensor>> values_;
};

/// Converts a declared type. Unnamed axes get symbols derived from `name`.
TensorType declared_type(const TypeProto &type, const std::string &name);

} // namespace sartor::onnx
