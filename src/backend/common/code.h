// The kernel builder: a thin layer over MLIR's scf, vector and arith dialects, so that a generator
// reads like the loop that it emits. It exposes no MLIR types. Arithmetic on constants is folded
// immediately.
//
// Operations on a `Value` emit code, and callbacks run while it is emitted, not when the kernel
// runs. Arithmetic does not convert types: its `Value` operands must have the same element type.
#pragma once

#include "sartor/dim.h"

#include <functional>
#include <optional>

namespace sartor::codegen {

class Code;

/// A scalar or vector SSA value. A scalar is broadcast when it is combined with a vector.
struct Value {
  Code *code = nullptr;
  void *handle = nullptr;
  DType dtype = DType::int64;
  /// 0 for a scalar.
  int lanes = 0;

  /// Whether this refers to a value at all. It says nothing about the value at run time.
  explicit operator bool() const { return handle != nullptr; }
  /// The value, if this is a constant scalar integer or bool.
  std::optional<int64_t> known() const;
};
using Values = std::vector<Value>;

/// A `Value`, or a C++ number that takes the type of the other operands, of which at least one must
/// be a `Value`. A `double` suits only float operands: as an integer it becomes 0.
struct Operand {
  Operand(const Value &value) : value(value) {}
  template <std::integral T>
  Operand(T number) : integer(static_cast<int64_t>(number)), real(static_cast<double>(number)) {}
  Operand(double number) : real(number) {}

  Value value;
  int64_t integer = 0;
  double real = 0;
};

Value operator+(const Operand &a, const Operand &b);
Value operator-(const Operand &a, const Operand &b);
Value operator*(const Operand &a, const Operand &b);
/// Integer division rounds towards zero.
Value operator/(const Operand &a, const Operand &b);
Value operator%(const Operand &a, const Operand &b);
Value operator&(const Operand &a, const Operand &b);
Value operator|(const Operand &a, const Operand &b);
Value operator<<(const Operand &a, const Operand &b);
/// An arithmetic shift for signed integers, and a logical shift for unsigned ones.
Value operator>>(const Operand &a, const Operand &b);
/// Comparisons are false for NaN.
Value operator<(const Operand &a, const Operand &b);
Value operator<=(const Operand &a, const Operand &b);
Value equal_to(const Operand &a, const Operand &b);
/// 0 <= index < size, in one comparison. `size` must not be negative.
Value is_within(const Value &index, const Value &size);
Value is_nan(const Value &x);
/// `condition ? a : b` in each lane. Both sides are computed; see `Code::branch`.
Value select(const Value &condition, const Operand &a, const Operand &b);
/// `a < b ? a : b` and `b < a ? a : b`: both return `b` if either operand is NaN. That is the x86
/// rule, so each is one instruction there.
Value min(const Operand &a, const Operand &b);
Value max(const Operand &a, const Operand &b);
/// a * b + c. Rounds once on a CPU, and may round twice on a GPU. No other arithmetic is ever
/// fused.
Value fma(const Operand &a, const Operand &b, const Operand &c);
Value negated(const Value &x);

enum class Builtin : uint8_t { abs, sqrt, floor, ceil, rint };
/// `x` must be a float.
Value apply(Builtin builtin, const Value &x);

/// Converts as the graph op `astype` does.
Value convert(const Value &x, DType dtype);
/// Reinterprets each lane as a type of the same size.
Value bit_cast(const Value &x, DType dtype);
/// Conversions between float32 and float16, each one instruction on every target.
Value to_float16(const Value &x);
Value from_float16(const Value &x);
/// Broadcasts a scalar; returns a vector unchanged.
Value splat(const Value &x, int lanes);
/// Lane i is lane `picks[i]` of the lanes of `a` followed by those of `b`.
Value shuffled(const Value &a, const Value &b, const std::vector<int64_t> &picks);
/// One lane of a vector, as a scalar.
Value lane(const Value &x, int64_t number);
/// Horizontal reduction of a vector to a scalar, in a fixed tree order. The number of lanes must be
/// a power of two. A scalar is returned unchanged.
Value fold_lanes(const Value &x, const std::function<Value(Value, Value)> &combine);

/// Owns the MLIR context for the kernels of one compilation.
class CodeContext {
public:
  CodeContext();
  CodeContext(const CodeContext &) = delete;
  CodeContext &operator=(const CodeContext &) = delete;
  ~CodeContext();

  /// After this call several threads may use the context, each for different kernels.
  void share_among_threads() const;

  struct State;
  std::unique_ptr<State> state;
};

/// Builds one kernel function. Each back end's subclass adds memory access and arguments.
class Code {
public:
  Code(const Code &) = delete;
  Code &operator=(const Code &) = delete;
  virtual ~Code();

  /// A constant for a static size, and otherwise a kernel argument that the runtime evaluates. It
  /// is int64 on a CPU, and int32 on a GPU.
  Value size(const Dim &size);
  /// A kernel argument, even for a static size.
  Value size_argument(const Dim &size);
  /// The list of sizes that have become kernel arguments, in order.
  const Shape &size_arguments() const { return size_arguments_; }

  /// A constant. For a non-native type (see conversions.h), `number` is the bit pattern.
  Value number(const Operand &number, DType dtype, int lanes = 0);
  /// The vector 0, 1, 2 and so on.
  Value lane_numbers(int lanes, DType dtype = DType::int64);
  /// A mask that is true in the first `count` lanes.
  Value first_lanes(const Value &count, int lanes);

  using LoopBody = std::function<Values(const Value &index, const Values &carried)>;
  /// Emits `for (index = begin; index < end; index += step)`, for a positive step. `body` gets the
  /// values that the previous iteration returned, at first `initial`, and the loop gives the last
  /// ones. `body` is not called if the loop is known to be empty.
  Values loop(const Operand &begin, const Operand &end, const Operand &step, const Values &initial,
              const LoopBody &body);
  void loop(const Operand &begin, const Operand &end, const Operand &step,
            const std::function<void(const Value &index)> &body);
  /// Emits an if-else on a scalar, and gives the values of the side that runs. Both sides must
  /// return the same types. If the condition is a constant, only its side is emitted.
  Values branch(const Value &condition, const std::function<Values()> &then,
                const std::function<Values()> &otherwise);
  /// Like `branch`, without results. Either side may be null.
  void when(const Value &condition, const std::function<void()> &then,
            const std::function<void()> &otherwise = nullptr);

  /// Applies the C library function `name` to each lane. A GPU emits its own implementation.
  virtual Value call_outside(std::string_view name, const Values &arguments) = 0;
  /// A scalar bool: whether any lane of `flags` is true. The default suits code without vectors.
  virtual Value any_lane(const Value &flags) { return flags; }
  /// A scheduling barrier for a vector that spans several registers: all of them are computed up to
  /// here before any is used. Returns `x`.
  virtual Value lockstep_barrier(const Value &x) { return x; }
  /// Float division for the model's own divisions, where a later `floor` or rounding may expose the
  /// last bit. A GPU refines its approximate quotient.
  virtual Value careful_quotient(const Value &a, const Value &b) { return a / b; }

  /// The IR so far, as text. Kernels with equal text are identical.
  std::string text() const;

  /// On a GPU, `fma` may round twice, float64 is slow or absent, and sizes are int32.
  const bool is_for_gpu;
  struct State;
  std::unique_ptr<State> state;

protected:
  Code(CodeContext &context, bool is_for_gpu);
  /// Emits the load of entry `position` of `size_arguments`.
  virtual Value load_size(int64_t position) = 0;

private:
  Shape size_arguments_;
};

} // namespace sartor::codegen
