// A TOSA program as plain data, whether it came from a file or from a graph, and valid or not.
#pragma once

#include "support/shape/shape.h"

namespace sartor::tosa {

/// The numbers are those of the file format.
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

/// Those of all operators. `OperatorDef` says which ones an operator has.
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
  /// That of a variable.
  std::string name = {};
};

using ValueId = int64_t;
using ValueIds = std::vector<ValueId>;

struct Value {
  DType dtype = DType::float32;
  Ints shape;
  /// A constant needs no operator, and every body may use it.
  std::optional<Array> data = {};
  /// A `shape_t`, which is a constant vector of int64.
  bool is_shape = false;

  int64_t rank() const { return std::ssize(shape); }
  TensorType type() const { return {dtype, to_shape(shape)}; }
  /// As TOSA counts them, and at most 2^63.
  uint64_t bytes() const;
};

struct Operator;

/// Operators in an order in which they can run. They may use the values of the bodies around them.
struct Body {
  ValueIds inputs, outputs;
  std::vector<Operator> operators;
};

struct Operator {
  Code code = Code::identity;
  ValueIds inputs, outputs;
  Attributes attributes = {};
  /// The source node, or the place in the file.
  std::string source_loc = {};
  /// "then" and "else", or the condition and the body.
  std::vector<Body> bodies = {};
};

struct Module {
  ValueId add(Value value);
  ValueId add_constant(const Array &array) { return add({array.dtype(), array.shape(), array}); }
  ValueId add_shape(const Ints &sizes);
  const Value &operator[](ValueId id) const { return values[id]; }
  std::vector<Value> values_of(const ValueIds &ids) const;
  std::vector<TensorType> types_of(const ValueIds &ids) const;

  std::vector<Value> values;
  Body main;
  std::vector<std::string> input_names, output_names;
  /// The data of each is its initial value, if it has one.
  std::map<std::string, Value> variables;
};

/// Those of nested bodies too.
int64_t count_operators(const Body &body);
bool holds_operator(const Operator &op, std::initializer_list<Code> codes);

/// What the operator's bodies use from outside, but for constants.
ValueIds captured_values(const Module &module, const Operator &op);

/// The form that other tools expect: bodies use only their own values and constants, and each of
/// their outputs is a different result of an operator, and so no shape.
Module normalized(Module module);

/// Drops the operators whose results nothing needs.
void remove_unused(Module &module);

} // namespace sartor::tosa
