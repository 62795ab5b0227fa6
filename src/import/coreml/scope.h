// Name resolution and shared state for the import of a Core ML program.
#pragma once

#include "import/coreml/format/model.h"
#include "reference/known_values.h"

namespace sartor::coreml {

/// The type in which import rules see `dtype`: 16-bit types widen to 32 bits. Core ML mixes the two
/// widths in one op, and its converter casts all sorts of values, tensor sizes included, to 16
/// bits.
DType working_type(DType dtype);
/// Casts `x`, unless it has that type already.
Tensor with_type(const Tensor &x, DType dtype);

SourceLoc source_loc_of(const Operation &operation);

/// What all scopes of one import share.
struct Import {
  Model &model;
  ImportOptions options;
  Graph graph;
  KnownValues &known;
  /// The variable that counts random draws. Set only if the model has random ops.
  Tensor random_counter = {};
  /// The upper bounds that the model declares for the current function's symbols.
  Bindings largest_sizes = {};
};

/// The value that a name in the program refers to.
struct Held {
  /// The tensor in its working type, and before conversion to that type. Both are empty for a
  /// string or a state.
  Tensor working = {}, stored = {};
  /// The type that the model declares.
  DType dtype = DType::float32;
  /// A string value, or the labels of a classifier's result.
  std::vector<std::string> texts = {};
  /// For a state: the graph's variable that holds it.
  Tensor state = {};
};

/// The symbol table of one block. Also imports the block's ops.
class Scope {
public:
  /// `prefix` is prepended to the names under which `Graph::tensor` finds the values.
  Scope(Import &import, Graph function, int opset, std::string prefix)
      : import(import), function(std::move(function)), opset(opset), prefix_(std::move(prefix)) {}

  /// Replaces an earlier value of that name in this scope.
  void define(const std::string &name, const Held &held);
  /// Looks in this scope and then in the enclosing ones. Throws if none defines `name`.
  const Held &find(const std::string &name) const;
  /// Pairs a tensor with its conversion to the working type.
  static Held held(const Tensor &stored);
  /// Builds a constant, or for a string keeps its text.
  Held held(const Value &value);
  /// Imports one op, which must have a rule, and defines its outputs.
  void add(const Operation &operation);
  /// Builds a block at the current insertion point. Arguments and results have their working types.
  std::vector<Tensor> add_block(const Block &block, const std::vector<Tensor> &arguments);

  Import &import;
  Graph function;
  const int opset;

private:
  Held as_declared(Tensor result, const Type &declared);

  std::string prefix_;
  const Scope *outer_ = nullptr;
  std::unordered_map<std::string, Held> values_;
};

} // namespace sartor::coreml
