// The names and symbols of one FX graph, and the import of its nodes.
#pragma once

#include "import/torch/format/program.h"
#include "sartor/graph.h"
#include "support/source_loc.h"

namespace sartor::torch {

/// What all scopes of one import share.
struct Import {
  Graph graph = {};
  /// Gives each random op a generator state of its own.
  std::function<Tensor()> random_state = {};
  /// How many loops enclose the insertion point.
  int loop_depth = 0;
};

SourceLoc source_loc_of(const FxNode &node);

/// A node that has no rule, or whose rule refused its arguments.
struct Unsupported {
  SourceLoc node;
  std::string reason;
};

class Scope {
public:
  Scope(Import &import, const FxGraph &fx) : import(import), fx(fx) {}

  /// Gives `name` this value, with the type and the shape that the graph declares for it. Symbols
  /// that appear there for the first time take the value's sizes.
  void define(const std::string &name, Value value);
  /// Replaces the names in `value` by their current values.
  Value resolved(const Value &value) const;

  /// Imports the nodes. It goes on after a node that fails, so as to list them all, and the graph
  /// is then of no use.
  std::vector<Unsupported> add_nodes();
  /// Imports a graph that a higher-order op holds, at the current insertion point. Tensors that
  /// keep their aliases may be written to.
  std::vector<Value> call(const FxGraph &inner, const std::vector<Value> &arguments) const;

  /// Empty if it is no expression of integers over the symbols that are defined.
  std::optional<Dim> size(const SymInt &size);
  bool has_symbol(const std::string &symbol) const { return symbols_.contains(symbol); }
  const Dim &symbol(const std::string &symbol) const;
  void define_symbol(const std::string &symbol, const Dim &value) {
    symbols_.emplace(symbol, value);
  }

  Import &import;
  const FxGraph &fx;

private:
  void add(const FxNode &node);
  void define_stand_in(const std::string &name);
  Dim as_declared(const Dim &actual, const SymInt &declared);
  Tensor as_declared(const Tensor &x, const TensorMeta &meta);

  bool is_outermost_ = true;
  std::unordered_map<std::string, Value> values_;
  std::map<std::string, Dim> symbols_;
  /// By `srepr` string.
  std::unordered_map<std::string, Dim> evaluated_;
};

} // namespace sartor::torch
