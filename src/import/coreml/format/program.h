// An ML Program as plain data, whichever kind of file it came from.
#pragma once

#include "support/shape/shape.h"

namespace sartor::coreml {

struct ElementType {
  /// As in model.mil.
  std::string_view name;
  /// Its numbers in a specification and in a weight file, which has none for some types.
  int64_t number, blob_number;
  /// What holds it. Unsigned integers of fewer than eight bits are held as uint8.
  DType dtype;
  int bits;

  bool is_text() const { return name == "string"; }
};
const ElementType &element_type(std::string_view name);
const ElementType &element_type(int64_t number);

constexpr int64_t unknown_size = -1;

struct Type {
  enum class Kind : uint8_t { other, tensor, list, state };
  Kind kind = Kind::other;
  /// That of the tensor, or of those in the list or the state. Null for any other kind.
  const ElementType *element = nullptr;
  /// Empty where the rank is not known.
  std::optional<Ints> shape = {};

  std::string str() const;
};

/// A tensor, or a list of scalars as a vector. Values of other kinds hold nothing.
struct Value {
  Type type;
  Array numbers = {};
  std::vector<std::string> texts = {};
  /// Where the numbers are in a weight file instead: its name, and the offset of their record.
  std::optional<std::pair<std::string, int64_t>> blob = {};
};

struct TypedName {
  std::string name;
  Type type;
};

/// The name of a value, or the value itself.
using Argument = std::variant<std::string, Value>;

struct Operation;

struct Block {
  std::vector<TypedName> inputs;
  std::vector<Operation> operations;
  std::vector<std::string> outputs;
};

struct Operation {
  std::string type;
  std::map<std::string, std::vector<Argument>, std::less<>> inputs = {};
  std::map<std::string, Value, std::less<>> attributes = {};
  std::vector<TypedName> outputs = {};
  std::vector<Block> blocks = {};
};

/// What the model's description says of an input or an output.
struct Feature {
  std::string name;
  std::optional<DType> dtype = {};
  /// As in `PortDetails`.
  std::string image = {};
  Ints usual_shape = {};
  /// For each axis the least and the most, which is negative where there is no limit.
  std::vector<std::pair<int64_t, int64_t>> ranges = {};
  /// The shapes that it may have, where they are listed.
  std::vector<Ints> shapes = {};
  /// What fills an optional input that a run leaves out.
  std::optional<double> fallback = {};
};

struct Function {
  std::string name;
  /// The version of iOS that brought the opset.
  int opset = 0;
  /// Its inputs are the function's.
  Block body = {};
  std::vector<Feature> inputs = {}, outputs = {};
};

struct Program {
  std::vector<Function> functions;
  /// May be empty.
  std::string default_function;
};

/// For blocks, types and values.
constexpr int max_nesting = 64;

/// From a name such as "CoreML7" or "ios17".
int opset_number(std::string_view name);
/// Adds it if need be.
Feature &feature_named(std::vector<Feature> &features, const std::string &name);
/// The shape of a constant, which must be known.
const Ints &constant_shape(const Type &type);

} // namespace sartor::coreml
