// An exported PyTorch program in memory. The structs follow torch/_export/serde/schema.py.
#pragma once

#include "sartor/tensor.h"
#include "support/shape/shape.h"

#include <set>
#include <unordered_map>

namespace sartor::torch {

struct FxGraph;
class Alias;

/// An argument or a result of a node. A graph refers to other nodes' results by `name`, and the
/// import replaces each name by what it has built for it.
struct Value {
  enum class Kind : uint8_t {
    none,
    flag,
    integer,
    real,
    /// Its two parts are the items.
    complex,
    text,
    dtype,
    tensor,
    list,
    graph,
    name,
    other
  };

  static Value of_flag(const Dim &one_or_zero) {
    return {.kind = Kind::flag, .integer = one_or_zero};
  }
  static Value of_integer(const Dim &number) { return {.kind = Kind::integer, .integer = number}; }
  static Value of_real(double number) { return {.kind = Kind::real, .real = number}; }
  static Value of_tensor(const Tensor &tensor) { return {.kind = Kind::tensor, .tensor = tensor}; }
  static Value of_list(std::vector<Value> items) {
    return {.kind = Kind::list, .items = std::move(items)};
  }

  bool is_number() const {
    return kind == Kind::flag || kind == Kind::integer || kind == Kind::real;
  }
  /// For the "got ..." part of an error message.
  std::string str() const;

  Kind kind = Kind::none;
  Dim integer = {};
  double real = 0;
  /// For a real number that only a run knows, this is set too, as a float64 scalar.
  Tensor tensor = {};
  /// A string, a name, or the description of an `other` value, which Sartor cannot represent.
  std::string text = {};
  DType dtype = DType::float32;
  std::vector<Value> items = {};
  std::shared_ptr<const FxGraph> graph = {};
  /// The memory that a tensor shares with its views.
  std::shared_ptr<Alias> alias = {};
};

/// A number, or a SymPy expression with the value that it had when the program was traced.
struct SymInt {
  /// Empty for a number.
  std::string expression = {};
  /// Empty for a size that depends on data.
  std::optional<int64_t> hint = {};
};

struct TensorMeta {
  /// Throws if Sartor lacks the element type, or the tensor is sparse.
  DType dtype() const;
  /// The axes from the outermost in memory to the innermost, as they were traced.
  Ints memory_order() const;
  /// Whether the traced strides were row-major.
  bool is_contiguous() const;

  /// An element type, or an `other` value.
  Value type;
  std::vector<SymInt> sizes, strides;
  SymInt offset;
};

/// A SymInt, a SymBool or a SymFloat.
struct NumberMeta {
  Value::Kind kind;
  SymInt value;
};

struct FxNode {
  std::string name;
  /// Without "torch.ops.": "aten.add.Tensor", "higher_order.cond" or "_operator.mul".
  std::string target;
  /// By the names of the op's schema. Arguments that have their defaults may be left out, and those
  /// of a higher-order op have no names.
  std::vector<std::pair<std::string, Value>> arguments;
  /// A list of results is flattened. An entry is empty for None.
  std::vector<std::string> outputs;
  /// The innermost "file:line" of the user's code, if the graph records it.
  std::string site;
};

struct FxGraph {
  std::vector<Value> inputs, outputs;
  std::vector<FxNode> nodes;
  std::unordered_map<std::string, TensorMeta> tensors;
  std::unordered_map<std::string, NumberMeta> numbers;
  /// The names that some node or output reads.
  std::set<std::string> used;
};

struct ExportedProgram {
  struct Range {
    std::optional<int64_t> min, max;
  };
  struct Output {
    enum class Kind : uint8_t { result, weight_update, input_update, ignored };
    Kind kind;
    /// The port's name, or that of the weight or the input that it updates.
    std::string name;
  };

  FxGraph graph;
  /// By the graph's input: the `state_dict` name of a parameter, a buffer or a constant.
  std::map<std::string, std::string> weight_names;
  /// By the Python expression that guards use for it, such as "L['x']": the graph's input.
  std::map<std::string, Value> arguments;
  /// One for each of the graph's outputs.
  std::vector<Output> outputs;
  /// By symbol.
  std::map<std::string, Range> ranges;
  /// Python expressions that held when the program was traced, and that its graph relies on.
  std::vector<std::string> guards;
};

} // namespace sartor::torch
