// Extends the kernel builder of backend/common/code.h for Vulkan compute shaders: memory, barriers,
// subgroups and cooperative matrices. The emitted code is that of one thread.
#pragma once

#include "backend/common/code.h"
#include "backend/gpu/target.h"

#include <map>
#include <set>

namespace sartor::codegen::gpu {

class Shader;

/// A typed device buffer, or an array in a workgroup's shared memory. Indices count elements, and
/// are not checked.
struct Memory {
  enum class Kind : uint8_t { buffer, exchanged, shared };

  Value load(const Operand &index) const;
  /// Loads consecutive elements. `count` is 1, or 4 for a device buffer at an index that is a
  /// multiple of 4.
  Values load(const Value &index, int count) const;
  /// Converts `value` to `dtype` first.
  void store(const Operand &index, const Value &value) const;
  /// The same buffer with volatile accesses, for threads that read what others in their workgroup
  /// wrote before a `barrier`.
  Memory exchanged() const { return {code, handle, dtype, Kind::exchanged, field_bits}; }

  Shader *code = nullptr;
  void *handle = nullptr;
  DType dtype = DType::uint8;
  Kind kind = Kind::buffer;
  /// If positive, this is a read-only stream of 32-bit words with that many bits for each element,
  /// and a spare word at its end.
  int field_bits = 0;
};

enum class MatrixUse : uint8_t { left, right, sums };

class Shader final : public Code {
public:
  /// `threads` is the workgroup size.
  Shader(CodeContext &context, const Target &target, int threads);

  /// The thread's index within its workgroup.
  Value thread();
  /// The workgroup's index within the whole launch.
  Value tile();
  /// Buffer argument `number` of the launch.
  Memory buffer(int number, DType dtype);
  /// The array of `RunErrorRecord`s, addressed as int64.
  Memory run_errors();
  /// Adds `count` uninitialised elements of shared memory.
  Memory add_shared(int64_t count, DType dtype);
  /// A workgroup barrier, which all threads must reach. Orders accesses to shared memory, and if
  /// `for_buffers` also accesses to `exchanged` buffers.
  void barrier(bool for_buffers = false);

  /// The subgroup's index within the workgroup.
  Value subgroup();
  Value subgroup_count();
  /// True in one thread of each subgroup.
  Value is_elected();
  /// Subgroup reductions of float32. The max ignores NaN.
  Value subgroup_sum(const Value &x);
  Value subgroup_max(const Value &x);

  // The target's cooperative matrices, each held by a subgroup. They are loaded from and stored to
  // shared memory, with `pitch` elements between rows, or between columns if `by_columns`.
  Value zero_matrix();
  Value load_matrix(MatrixUse use, const Memory &memory, const Value &start, int pitch,
                    bool by_columns);
  void store_matrix(const Value &sums, const Memory &memory, const Value &start, int pitch);
  /// sums + left x right, with float16 operands and float32 sums.
  Value add_matrix_product(const Value &sums, const Value &left, const Value &right);

  /// The device's built-in exp, which is less accurate than `vector_exp` far from 0.
  Value quick_exp(const Value &x);
  Value call_outside(std::string_view name, const Values &arguments) override;
  Value careful_quotient(const Value &a, const Value &b) override;

  bool has_loops() const;

  /// Ends the function, and returns a text that is equal only for identical kernels.
  std::string finish();
  /// Call after `finish`. Lowers the module in place, so the shader cannot be used again.
  std::vector<uint32_t> to_spirv();

  const Target &target;
  const int threads;
  int shared_bytes = 0;
  /// The device features that the shader needs. Complete only after `finish`.
  std::set<std::string> features;
  bool uses_matrices() const {
    return target.matrix && features.contains(target.matrix->feature());
  }

private:
  Value load_size(int64_t position) override;
  /// Loads a push constant, from the array of addresses or of sizes that `member` selects.
  Value pushed(int member, int index, DType dtype);
  Value builtin(uint32_t number, bool has_axes);
  Memory more_arguments();

  /// The addresses of the push constants, and of the buffers.
  void *arguments_;
  std::map<int, void *> buffers_;
  std::map<uint32_t, Value> builtins_;
};

} // namespace sartor::codegen::gpu
