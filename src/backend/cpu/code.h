// The CPU's additions to the IR builder of backend/common/code.h: pointers, integer dot products,
// barriers that steer LLVM, and the kernel function's arguments.
#pragma once

#include "backend/common/code.h"
#include "backend/cpu/isa/target.h"

#include <map>

namespace sartor::codegen::cpu {

class Code;

// Integer dot products, one function for each instruction. They take vectors of int32, whose lanes
// each pack four bytes or two int16, and add each lane's dot product to that lane of `sums`.

/// uint8 `data` by int8 `weights`. Each adjacent pair of products must sum within int16.
Value add_bytes_pmaddubsw(const Value &sums, const Value &data, const Value &weights);
/// uint8 `data` by int8 `weights`.
Value add_bytes_vnni(const Value &sums, const Value &data, const Value &weights);
/// int8 by int8.
Value add_bytes_sdot(const Value &sums, const Value &data, const Value &weights);
/// These three multiply int16 by int16.
Value add_pairs_pmaddwd(const Value &sums, const Value &data, const Value &weights);
Value add_pairs_vnni(const Value &sums, const Value &data, const Value &weights);
Value add_pairs_neon(const Value &sums, const Value &data, const Value &weights);

/// Rounds to the nearest int32, ties to even. `x` must be within the range of int32.
Value nearest_integer(const Value &x);

/// Lane i of the result is lane `picks[i]` of `x`. Every pick must be in range.
Value permuted(const Value &x, const Value &picks);

/// The address of an element. It need not be aligned, or valid until it is used.
struct Pointer {
  Code *code = nullptr;
  void *handle = nullptr;
  DType dtype = DType::uint8;

  Pointer operator+(const Operand &elements) const;
  Pointer as(DType other) const { return {code, handle, other}; }

  /// Loads a scalar if `lanes` is 0. Masked-off lanes are not accessed, and read as 0.
  Value load(int lanes = 0, const Value &mask = {}) const;
  /// Converts `value` to `dtype` first. Masked-off lanes are not written.
  void store(const Value &value, const Value &mask = {}) const;
  /// Loads or stores lane i at `offsets[i]` elements from this address. The offsets are signed. As
  /// for `load` and `store`, a null mask leaves all lanes on.
  Value gather(const Value &offsets, const Value &mask) const;
  void scatter(const Value &offsets, const Value &value, const Value &mask) const;
  /// Prefetches into the L2 cache.
  void prefetch() const;
  /// Prefetches, and takes the line from any other core that has it.
  void prefetch_for_writing() const;
};

Pointer select(const Value &condition, const Pointer &a, const Pointer &b);
/// Returns its argument, hidden from LLVM's optimiser so that it stays in a register. Otherwise
/// LLVM may recompute it in each loop iteration.
Pointer opaque(const Pointer &address);
Value opaque(const Value &scalar);
/// Forces `vectors` to be computed before any later load. Otherwise LLVM may hoist the loads of
/// several iterations of an unrolled loop, and spill accumulators. Does nothing unless each vector
/// is one full register.
void scheduling_barrier(const Values &vectors);

/// Builds one kernel function, with the signature of `Kernel` in
/// runtime/device/cpu/kernel_image.h.
class Code final : public codegen::Code {
public:
  Code(CodeContext &context, const Target &target);

  /// The range [first_tile, end_tile) of work items that this call of the kernel must run.
  Value first_tile();
  Value end_tile();
  /// The start of buffer argument `number` of the launch.
  Pointer buffer(int number, DType dtype);
  /// The int64 at this byte offset in the `ScratchHeader`.
  Pointer header_field(size_t offset);
  /// The start of the thread's scratch memory, after the `ScratchHeader`.
  Pointer scratch(DType dtype);

  /// Clobbers all vector registers, on targets with only 16. Otherwise LLVM may keep other loops'
  /// constants in them, and spill the accumulators of the loop that follows.
  void free_vector_registers();
  /// Makes the kernel return `run_error`, which counts from 1 in `Launch.run_errors`, and records
  /// the int64 `value` for the message. The kernel keeps running, and a later report replaces this
  /// one.
  void report(int run_error, const Value &value);
  /// Ends the function.
  void finish();

  /// `name` must be one of the runtime's `outside_calls`.
  Value call_outside(std::string_view name, const Values &arguments) override;
  Value any_lane(const Value &flags) override;
  /// Makes all registers of a wide vector reach this point together. Otherwise LLVM takes one
  /// register at a time through a whole formula, and each instruction waits for the previous one.
  Value lockstep_barrier(const Value &x) override;

  const Target &target;
  /// The target's extensions whose instructions the kernel uses.
  Features used_extensions;

private:
  Value load_size(int64_t position) override;

  std::map<int, void *> buffers_;
};

/// `x` must belong to a CPU kernel.
inline Code &code_of(const Value &x) { return static_cast<Code &>(*x.code); }
inline Value any_lane(const Value &flags) { return flags.code->any_lane(flags); }
/// For a vector of several registers; see `Code::lockstep_barrier`.
inline Value lockstep_barrier(const Value &x) { return x.code->lockstep_barrier(x); }

} // namespace sartor::codegen::cpu
