// An ML Program as plain data, whichever kind of file it came from.
#pragma once

#include "support/shape/shape.h"

namespace sartor::coreml {

struct ElementType {
  /// The type's name in model.mil.
  std::string_view name;
  /// The type's enum values in the protobuf specification and in weight files. `blob_number` is 0
  /// for a type that weight files cannot hold.
  int64_t number, blob_number;
  /// The Sartor type that holds the elements. uint1, uint3 and uint6 are held as uint8.
  DType dtype;
  int bits;

  bool is_text() const { return name == "string"; }
};
/// Both throw for an unknown type.
const ElementType &element_type(std::string_view name);
const ElementType &element_type(int64_t number);

constexpr int64_t unknown_size = -1;

struct Type {
  enum class Kind : uint8_t { other, tensor, list, state };
  Kind kind = Kind::other;
  /// The element type of the tensor, list or state. Null for `Kind::other`.
  const ElementType *element = nullptr;
  /// Empty where the rank is not known. An axis may be `unknown_size`.
  std::optional<Ints> shape = {};

  std::string str() const;
};

/// A tensor, or a list of scalars as a vector. Values of other kinds hold nothing.
struct Value {
  Type type;
  /// Not set if `blob` is; `Model::numbers_of` covers both cases.
  Array numbers = {};
  std::vector<std::string> texts = {};
  /// For elements stored in a weight file: the file's name, and the byte offset of their record.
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
  /// The op's name, such as "conv".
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
  /// The minimum and maximum size of each axis. A negative maximum means no limit.
  std::vector<std::pair<int64_t, int64_t>> ranges = {};
  /// The enumerated shapes, if the model lists them.
  std::vector<Ints> shapes = {};
  /// The default fill value of an optional input.
  std::optional<double> fallback = {};
};

struct Function {
  std::string name;
  /// The iOS version that introduced the opset.
  int opset = 0;
  /// The block's inputs are the function's inputs.
  Block body = {};
  std::vector<Feature> inputs = {}, outputs = {};
};

struct Program {
  std::vector<Function> functions;
  /// May be empty.
  std::string default_function;
};

/// The nesting limit of blocks, types and values.
constexpr int max_nesting = 64;

/// The iOS version of an opset name such as "CoreML7" or "ios17".
int opset_number(std::string_view name);
/// Finds the named feature, and adds it if it is missing. That may invalidate earlier references.
Feature &feature_named(std::vector<Feature> &features, const std::string &name);
/// The shape of a constant. Throws unless it is fully known.
const Ints &constant_shape(const Type &type);

} // namespace sartor::coreml
