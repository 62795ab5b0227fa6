// A thin vocabulary over MLIR's scf, vector and arith, so that a generator reads like the loop that
// it emits. It shows no MLIR. Arithmetic on constants folds at once.
#pragma once

#include "sartor/dim.h"

#include <functional>
#include <optional>

namespace sartor::codegen {

class Code;

/// A scalar or a vector in a register. Where the two meet, the scalar is repeated.
struct Value {
  Code *code = nullptr;
  void *handle = nullptr;
  DType dtype = DType::int64;
  /// 0 for a scalar.
  int lanes = 0;

  explicit operator bool() const { return handle != nullptr; }
  /// The value of a scalar integer or bool that is known now.
  std::optional<int64_t> known() const;
};
using Values = std::vector<Value>;

/// A value, or a number that takes the type of the value that it meets.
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
/// Integers round towards zero.
Value operator/(const Operand &a, const Operand &b);
Value operator%(const Operand &a, const Operand &b);
Value operator&(const Operand &a, const Operand &b);
Value operator|(const Operand &a, const Operand &b);
Value operator<<(const Operand &a, const Operand &b);
/// Keeps the sign of a signed integer.
Value operator>>(const Operand &a, const Operand &b);
/// Comparisons are false for NaN.
Value operator<(const Operand &a, const Operand &b);
Value operator<=(const Operand &a, const Operand &b);
Value equal_to(const Operand &a, const Operand &b);
/// 0 <= index < size, in one comparison.
Value is_within(const Value &index, const Value &size);
Value is_nan(const Value &x);
Value select(const Value &condition, const Operand &a, const Operand &b);
/// `b` unless `a` is beyond it, so a NaN in `b` wins and one in `a` loses. One instruction on x86.
Value min(const Operand &a, const Operand &b);
Value max(const Operand &a, const Operand &b);
/// a * b + c, rounded once unless the code `is_for_gpu`. Nothing else is ever fused.
Value fma(const Operand &a, const Operand &b, const Operand &c);
Value negated(const Value &x);

enum class Builtin : uint8_t { abs, sqrt, floor, ceil, rint };
/// For floats.
Value apply(Builtin builtin, const Value &x);

/// With the meaning of `astype`.
Value convert(const Value &x, DType dtype);
Value bit_cast(const Value &x, DType dtype);
/// From and to float32, in one instruction on every target.
Value to_float16(const Value &x);
Value from_float16(const Value &x);
/// Repeats a scalar; leaves a vector as it is.
Value splat(const Value &x, int lanes);
/// Lane i is lane `picks[i]` of the lanes of `a` followed by those of `b`.
Value shuffled(const Value &a, const Value &b, const std::vector<int64_t> &picks);
Value lane(const Value &x, int64_t number);
/// Combines a vector's lanes, in a fixed tree, into a scalar.
Value fold_lanes(const Value &x, const std::function<Value(Value, Value)> &combine);

/// Holds the MLIR of one compile's kernels.
class CodeContext {
public:
  CodeContext();
  CodeContext(const CodeContext &) = delete;
  CodeContext &operator=(const CodeContext &) = delete;
  ~CodeContext();

  /// From now on several threads may use it, each for kernels of its own.
  void share_among_threads() const;

  struct State;
  std::unique_ptr<State> state;
};

/// One kernel function. Each back end adds its memory and its arguments.
class Code {
public:
  Code(const Code &) = delete;
  Code &operator=(const Code &) = delete;
  virtual ~Code();

  /// A constant, or else an argument that each run works out.
  Value size(const Dim &size);
  /// An argument, even for a constant.
  Value size_argument(const Dim &size);
  /// What `size` has made arguments of, in order.
  const Shape &size_arguments() const { return size_arguments_; }

  /// For a type that is not native, `number` is the code.
  Value number(const Operand &number, DType dtype, int lanes = 0);
  /// 0, 1, 2 and so on.
  Value lane_numbers(int lanes, DType dtype = DType::int64);
  /// True in the first `count` lanes.
  Value first_lanes(const Value &count, int lanes);

  using LoopBody = std::function<Values(const Value &index, const Values &carried)>;
  Values loop(const Operand &begin, const Operand &end, const Operand &step, const Values &initial,
              const LoopBody &body);
  void loop(const Operand &begin, const Operand &end, const Operand &step,
            const std::function<void(const Value &index)> &body);
  Values branch(const Value &condition, const std::function<Values()> &then,
                const std::function<Values()> &otherwise);
  void when(const Value &condition, const std::function<void()> &then,
            const std::function<void()> &otherwise = nullptr);

  /// The C library's function of that name, on each lane.
  virtual Value call_outside(std::string_view name, const Values &arguments) = 0;
  virtual Value any_lane(const Value &flags) { return flags; }
  /// For a vector of several registers: has all of them get this far before any goes on.
  virtual Value lockstep_barrier(const Value &x) { return x; }
  /// For a model's own division of floats, whose last bit a `floor` or a rounding may show.
  virtual Value careful_quotient(const Value &a, const Value &b) { return a / b; }

  /// The function so far: equal texts are equal kernels.
  std::string text() const;

  /// There `fma` may round twice, float64 is slow or absent, and sizes are int32.
  const bool is_for_gpu;
  struct State;
  std::unique_ptr<State> state;

protected:
  Code(CodeContext &context, bool is_for_gpu);
  virtual Value load_size(int64_t position) = 0;

private:
  Shape size_arguments_;
};

} // namespace sartor::codegen
