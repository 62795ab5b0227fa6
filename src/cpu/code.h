// A thin vocabulary over MLIR's scf, vector and arith, so that a generator reads like the loop that
// it emits. It shows no MLIR. Arithmetic on constants folds at once.
#pragma once

#include "cpu/target.h"
#include "sartor/dim.h"

#include <functional>
#include <optional>

namespace sartor::cpu {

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
struct Term {
  Term(const Value &value) : value(value) {}
  template <std::integral T>
  Term(T number) : integer(static_cast<int64_t>(number)), real(static_cast<double>(number)) {}
  Term(double number) : real(number) {}

  Value value;
  int64_t integer = 0;
  double real = 0;
};

Value operator+(const Term &a, const Term &b);
Value operator-(const Term &a, const Term &b);
Value operator*(const Term &a, const Term &b);
/// Integers round towards zero.
Value operator/(const Term &a, const Term &b);
Value operator%(const Term &a, const Term &b);
Value operator&(const Term &a, const Term &b);
Value operator|(const Term &a, const Term &b);
Value operator<<(const Term &a, const Term &b);
/// Keeps the sign of a signed integer.
Value operator>>(const Term &a, const Term &b);
/// Comparisons are false for NaN.
Value operator<(const Term &a, const Term &b);
Value operator<=(const Term &a, const Term &b);
Value equal_to(const Term &a, const Term &b);
/// 0 <= index < size, in one comparison.
Value is_within(const Value &index, const Value &size);
Value is_nan(const Value &x);
Value choose(const Value &condition, const Term &a, const Term &b);
/// `b` unless `a` is beyond it, so a NaN in `b` wins and one in `a` loses. One instruction on x86.
Value lesser(const Term &a, const Term &b);
Value greater_of(const Term &a, const Term &b);
/// a * b + c, rounded once. Nothing else is ever fused.
Value fma(const Term &a, const Term &b, const Term &c);
Value negated(const Value &x);

// For vectors of int32, whose lanes each hold four bytes or two int16.
/// `sums` plus the products of the target's `bytes` with int8. Where it `saturates`, the two
/// products of each half of a lane must add up within int16.
Value add_byte_products(const Value &sums, const Value &data, const Value &weights);
Value add_pair_products(const Value &sums, const Value &a, const Value &b);
/// The nearest int32, half to even, of floats that it holds.
Value nearest_integer(const Value &x);

enum class Builtin : uint8_t { abs, sqrt, floor, ceil, rint };
/// For floats.
Value apply(Builtin builtin, const Value &x);
/// Calls a function of `outside_calls` on each lane.
Value call_outside(std::string_view name, const Values &arguments);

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
/// Lane i is lane `picks[i]` of `x`, which must have such a lane.
Value permuted(const Value &x, const Value &picks);
/// Combines a vector's lanes, in a fixed tree, into a scalar.
Value fold_lanes(const Value &x, const std::function<Value(Value, Value)> &combine);
Value any_lane(const Value &flags);

/// The address of an element. It need not be aligned, or valid until it is used.
struct Pointer {
  Code *code = nullptr;
  void *handle = nullptr;
  DType dtype = DType::uint8;

  Pointer operator+(const Term &elements) const;
  Pointer as(DType other) const { return {code, handle, other}; }

  /// A scalar for 0 lanes. Lanes that `mask` turns off are not touched, and read as 0.
  Value load(int lanes = 0, const Value &mask = {}) const;
  void store(const Value &value, const Value &mask = {}) const;
  Value gather(const Value &offsets, const Value &mask) const;
  void scatter(const Value &offsets, const Value &value, const Value &mask) const;
  /// Into the second-level cache.
  void prefetch() const;
};

Pointer choose(const Value &condition, const Pointer &a, const Pointer &b);
/// The same, in a register of its own. Otherwise LLVM may work it out again in each turn of a loop.
Pointer settled(const Pointer &address);
Value settled(const Value &scalar);
/// Has whole vectors computed before any later load. Left alone, LLVM may gather the loads of
/// several steps, and spill sums to hold them.
void finish_first(const Values &vectors);
/// For a vector of several registers: has all of them get this far before any goes on. Left alone,
/// LLVM takes one register through a whole formula, and each instruction waits for the last.
Value in_step(const Value &x);

/// Holds the MLIR of one compile's kernels.
class CodeContext {
public:
  explicit CodeContext(const Target &target);
  CodeContext(const CodeContext &) = delete;
  CodeContext &operator=(const CodeContext &) = delete;
  ~CodeContext();

  struct State;
  std::unique_ptr<State> state;
};

/// One kernel function, as `Kernel` in runtime/kernel_image.h declares it.
class Code {
public:
  explicit Code(CodeContext &context);
  Code(const Code &) = delete;
  Code &operator=(const Code &) = delete;
  ~Code();

  Value first_tile();
  Value end_tile();
  Pointer buffer(int number, DType dtype);
  /// The int64 at this offset in the `ScratchHeader`.
  Pointer header_field(size_t offset);
  /// After that header.
  Pointer scratch(DType dtype);
  /// A constant, or else an argument that each run works out.
  Value size(const Dim &size);
  /// What `size` has made arguments of, in order.
  const Shape &size_arguments() const { return size_arguments_; }

  /// For a type that is not native, `number` is the code.
  Value number(const Term &number, DType dtype, int lanes = 0);
  /// 0, 1, 2 and so on.
  Value lane_numbers(int lanes, DType dtype = DType::int64);
  /// True in the first `count` lanes.
  Value first_lanes(const Value &count, int lanes);

  using LoopBody = std::function<Values(const Value &index, const Values &carried)>;
  Values loop(const Term &begin, const Term &end, const Term &step, const Values &initial,
              const LoopBody &body);
  void loop(const Term &begin, const Term &end, const Term &step,
            const std::function<void(const Value &index)> &body);
  Values branch(const Value &condition, const std::function<Values()> &then,
                const std::function<Values()> &otherwise);
  void when(const Value &condition, const std::function<void()> &then,
            const std::function<void()> &otherwise = nullptr);

  /// Lets no value stay in a vector register past this point. LLVM may otherwise keep the constants
  /// of other loops there, and spill the sums of the loop that follows.
  void free_vector_registers();

  /// Makes the kernel return `fault`, and notes the int64 `value` for the message. It runs on.
  void report(int fault, const Value &value);

  /// Ends the function, and gives its text: equal texts are equal kernels.
  std::string finish();

  struct State;
  std::unique_ptr<State> state;
  /// Whether it holds instructions of the target's `extension`.
  bool uses_extension = false;

private:
  Shape size_arguments_;
};

} // namespace sartor::cpu
