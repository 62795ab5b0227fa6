#pragma once

#include "import/coreml/format/model.h"
#include "reference/known_values.h"

namespace sartor::coreml {

/// The type in which rules see `dtype`: 32 bits for each type of 16. Core ML mixes the widths, and
/// its converter passes even sizes through 16 bits.
DType working_type(DType dtype);
/// `x` itself where it has that type.
Tensor with_type(const Tensor &x, DType dtype);

/// For example `node "conv_3" (conv)`.
std::string describe(const Operation &operation);

/// What all scopes of one import share.
struct Import {
  Model &model;
  ImportOptions options;
  Graph graph;
  KnownValues &known;
  /// A variable, where the model has random ops.
  Tensor random_counter = {};
  /// The most that each symbol of the current function may be, where the model says.
  Bindings largest_sizes = {};
};

/// What a name stands for.
struct Held {
  /// In its working type, and as it was before that. Neither is set for text or a state.
  Tensor working = {}, stored = {};
  /// As the model states it.
  DType dtype = DType::float32;
  /// The text itself, or the labels of a classifier's result.
  std::vector<std::string> texts = {};
  Tensor state = {};
};

/// The names of one block, and the building of its ops.
class Scope {
public:
  /// `prefix` goes before the names by which `Graph::tensor` finds the values.
  Scope(Import &import, Graph function, int opset, std::string prefix)
      : import(import), function(std::move(function)), opset(opset), prefix_(std::move(prefix)) {}

  void define(const std::string &name, const Held &held);
  const Held &find(const std::string &name) const;
  static Held held(const Tensor &stored);
  Held held(const Value &value);
  void add(const Operation &operation);
  /// Builds a block where ops are being added. Arguments and results have their working types.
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
