// What CPU kernels add to the vocabulary of backend/common/code.h.
#pragma once

#include "backend/common/code.h"
#include "backend/cpu/isa/target.h"

#include <map>

namespace sartor::codegen::cpu {

class Code;

// For vectors of int32, whose lanes each hold four bytes or two int16.
/// `sums` plus the products of the target's `bytes` with int8. Where it `saturates`, the two
/// products of each half of a lane must add up within int16.
Value add_byte_products(const Value &sums, const Value &data, const Value &weights);
Value add_pair_products(const Value &sums, const Value &a, const Value &b);
/// The nearest int32, half to even, of floats that it holds.
Value nearest_integer(const Value &x);

/// Lane i is lane `picks[i]` of `x`, which must have such a lane.
Value permuted(const Value &x, const Value &picks);

/// The address of an element. It need not be aligned, or valid until it is used.
struct Pointer {
  Code *code = nullptr;
  void *handle = nullptr;
  DType dtype = DType::uint8;

  Pointer operator+(const Operand &elements) const;
  Pointer as(DType other) const { return {code, handle, other}; }

  /// A scalar for 0 lanes. Lanes that `mask` turns off are not touched, and read as 0.
  Value load(int lanes = 0, const Value &mask = {}) const;
  void store(const Value &value, const Value &mask = {}) const;
  Value gather(const Value &offsets, const Value &mask) const;
  void scatter(const Value &offsets, const Value &value, const Value &mask) const;
  /// Into the second-level cache.
  void prefetch() const;
};

Pointer select(const Value &condition, const Pointer &a, const Pointer &b);
/// The same, in a register of its own. Otherwise LLVM may work it out again in each turn of a loop.
Pointer opaque(const Pointer &address);
Value opaque(const Value &scalar);
/// Has whole vectors computed before any later load. Left alone, LLVM may gather the loads of
/// several steps, and spill sums to hold them.
void scheduling_barrier(const Values &vectors);

/// One kernel function, as `Kernel` in runtime/device/cpu/kernel_image.h declares it.
class Code final : public codegen::Code {
public:
  Code(CodeContext &context, const Target &target);

  Value first_tile();
  Value end_tile();
  Pointer buffer(int number, DType dtype);
  /// The int64 at this offset in the `ScratchHeader`.
  Pointer header_field(size_t offset);
  /// After that header.
  Pointer scratch(DType dtype);

  /// Lets no value stay in a vector register past this point. LLVM may otherwise keep the constants
  /// of other loops there, and spill the sums of the loop that follows.
  void free_vector_registers();
  /// Makes the kernel return `run_error`, and notes the int64 `value` for the message. It runs on.
  void report(int run_error, const Value &value);
  /// Ends the function, and gives its text.
  std::string finish();

  /// `name` is among `outside_calls`.
  Value call_outside(std::string_view name, const Values &arguments) override;
  Value any_lane(const Value &flags) override;
  /// Left alone, LLVM takes one register through a whole formula, and each instruction waits for
  /// the last.
  Value lockstep_barrier(const Value &x) override;

  const Target &target;
  /// Whether it holds instructions of the target's `extension`.
  bool uses_extension = false;

private:
  Value load_size(int64_t position) override;

  std::map<int, void *> buffers_;
};

inline Code &code_of(const Value &x) { return static_cast<Code &>(*x.code); }
inline Value any_lane(const Value &flags) { return flags.code->any_lane(flags); }
/// For a vector of several registers; see `Code::lockstep_barrier`.
inline Value lockstep_barrier(const Value &x) { return x.code->lockstep_barrier(x); }

} // namespace sartor::codegen::cpu
