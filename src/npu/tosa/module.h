// A TOSA program as plain data. It may come from a file or from a graph, and may be invalid.
#pragma once

#include "support/shape/shape.h"

namespace sartor::tosa {

/// TOSA's opcodes, with the values of the file format.
enum class Code : uint8_t {
  argmax = 1,
  avg_pool2d,
  conv2d,
  conv3d,
  depthwise_conv2d,
  fft2d,
  matmul,
  max_pool2d,
  rfft2d,
  transpose_conv2d,
  clamp,
  erf,
  sigmoid,
  tanh,
  add,
  arithmetic_right_shift,
  bitwise_and,
  bitwise_or,
  bitwise_xor,
  intdiv,
  logical_and,
  logical_left_shift,
  logical_right_shift,
  logical_or,
  logical_xor,
  maximum,
  minimum,
  mul,
  pow,
  sub,
  table,
  abs,
  bitwise_not,
  ceil,
  clz,
  cos,
  exp,
  floor,
  log,
  logical_not,
  negate,
  reciprocal,
  rsqrt,
  sin,
  select,
  equal,
  greater,
  greater_equal,
  reduce_all,
  reduce_any,
  reduce_max,
  reduce_min,
  reduce_product,
  reduce_sum,
  concat,
  pad,
  reshape,
  reverse,
  slice,
  tile,
  transpose,
  gather,
  scatter,
  resize,
  cast,
  rescale,
  constant,
  identity,
  custom,
  cond_if,
  while_loop,
  variable,
  variable_write,
  variable_read,
  const_shape
};

// These numbers are those of the file format and of SPIR-V.
enum class NanMode : uint8_t { unknown, propagate, ignore };
enum class ResizeMode : uint8_t { unknown, nearest, bilinear };
enum class Rounding : uint8_t { unknown, single, inexact, twice };

/// The attributes of all operators together. `OperatorDef` says which ones an operator has.
struct Attributes {
  Ints kernel = {}, stride = {}, pad = {}, dilation = {}, out_pad = {}, perms = {};
  int64_t axis = 0;
  DType acc_type = DType::float32;
  NanMode nan_mode = NanMode::propagate;
  ResizeMode mode = ResizeMode::nearest;
  Rounding rounding_mode = Rounding::single;
  double min_val = 0, max_val = 0;
  bool local_bound = false, inverse = false, round = false;
  bool scale32 = false, per_channel = false, input_unsigned = false, output_unsigned = false;
  std::string operator_name = {}, domain_name = {}, implementation_attrs = {};
  /// The variable's name, for the variable operators.
  std::string name = {};
};

/// An index into `Module::values`.
using ValueId = int64_t;
using ValueIds = std::vector<ValueId>;

struct Value {
  DType dtype = DType::float32;
  Ints shape;
  /// Set for a constant. A constant has no producing operator, and every body may use it.
  std::optional<Array> data = {};
  /// Whether this is a TOSA `shape_t`, which is held as a constant int64 vector.
  bool is_shape = false;

  int64_t rank() const { return std::ssize(shape); }
  TensorType type() const { return {dtype, to_shape(shape)}; }
  /// The size in bytes, capped at 2^63. An int48 counts as 6 bytes, and an int4 as 1.
  uint64_t bytes() const;
};

struct Operator;

/// Operators in topological order. They may use values of the enclosing bodies.
struct Body {
  ValueIds inputs, outputs;
  std::vector<Operator> operators;
};

struct Operator {
  Code code = Code::identity;
  ValueIds inputs, outputs;
  Attributes attributes = {};
  /// The model's node that this operator came from, or its position in the file.
  std::string source_loc = {};
  /// COND_IF has "then" and "else"; WHILE_LOOP has the condition and the body.
  std::vector<Body> bodies = {};
};

struct Module {
  ValueId add(Value value);
  ValueId add_constant(const Array &array) { return add({array.dtype(), array.shape(), array}); }
  ValueId add_shape(const Ints &sizes);
  /// `add` invalidates the reference.
  const Value &operator[](ValueId id) const { return values[id]; }
  std::vector<Value> values_of(const ValueIds &ids) const;
  std::vector<TensorType> types_of(const ValueIds &ids) const;

  std::vector<Value> values;
  Body main;
  std::vector<std::string> input_names, output_names;
  /// A variable's `data` is its initial value, if it has one.
  std::map<std::string, Value> variables;
};

/// Includes the operators of nested bodies.
int64_t count_operators(const Body &body);
/// Whether `op`, or an operator in its bodies at any depth, has one of `codes`.
bool holds_operator(const Operator &op, std::initializer_list<Code> codes);

/// The non-constant values that the operator's bodies use from enclosing bodies.
ValueIds captured_values(const Module &module, const Operator &op);

/// Rewrites the module into the form that other tools expect: bodies use only their own values and
/// constants, and each body output is a distinct operator result, and so never a `shape_t`.
Module normalized(Module module);

/// Drops the operators whose results nothing needs. Variable writes and custom operators stay.
void remove_unused(Module &module);

} // namespace sartor::tosa
