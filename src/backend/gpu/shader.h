// What GPU kernels add to the vocabulary of backend/common/code.h. The code is that of one thread.
#pragma once

#include "backend/common/code.h"
#include "backend/gpu/target.h"

#include <map>
#include <set>

namespace sartor::codegen::gpu {

class Shader;

/// A buffer, or an array that a workgroup shares.
struct Memory {
  enum class Kind : uint8_t { buffer, exchanged, shared };

  Value load(const Operand &index) const;
  /// One element, or of a buffer four at a multiple of four.
  Values load(const Value &index, int count) const;
  void store(const Operand &index, const Value &value) const;
  /// The same buffer, for threads of a workgroup that read what others wrote before a `barrier`.
  Memory exchanged() const { return {code, handle, dtype, Kind::exchanged}; }

  Shader *code = nullptr;
  void *handle = nullptr;
  DType dtype = DType::uint8;
  Kind kind = Kind::buffer;
};

enum class MatrixUse : uint8_t { left, right, sums };

class Shader final : public Code {
public:
  Shader(CodeContext &context, const Target &target, int threads);

  /// Within its workgroup.
  Value thread();
  /// The number of the workgroup.
  Value tile();
  Memory buffer(int number, DType dtype);
  /// The `RunErrorRecord`s, as int64.
  Memory run_errors();
  Memory add_shared(int64_t count, DType dtype);
  /// All threads of the workgroup must get here. It orders their accesses to shared memory, and
  /// `for_buffers` those that are `exchanged`.
  void barrier(bool for_buffers = false);

  Value subgroup();
  Value subgroup_count();
  /// True in one thread of each subgroup.
  Value is_elected();
  /// For float32. The max leaves out NaN.
  Value subgroup_sum(const Value &x);
  Value subgroup_max(const Value &x);

  // The target's cooperative matrices, which a subgroup holds. They lie in shared memory, with
  // `pitch` elements from one row to the next, or from one column to the next.
  Value zero_matrix();
  Value load_matrix(MatrixUse use, const Memory &memory, const Value &start, int pitch,
                    bool by_columns);
  void store_matrix(const Value &sums, const Memory &memory, const Value &start, int pitch);
  Value add_matrix_product(const Value &sums, const Value &left, const Value &right);

  /// The device's own, which is less accurate than `vector_exp` far from 0.
  Value quick_exp(const Value &x);
  Value call_outside(std::string_view name, const Values &arguments) override;
  Value careful_quotient(const Value &a, const Value &b) override;

  bool has_loops() const;

  /// Ends the function, and gives a text that only equal kernels share.
  std::string finish();
  /// After `finish`. It spends the shader.
  std::vector<uint32_t> to_spirv();

  const Target &target;
  const int threads;
  int shared_bytes = 0;
  /// Complete after `finish`.
  std::set<std::string> features;
  bool uses_matrices() const {
    return target.matrix && features.contains(target.matrix->feature());
  }

private:
  Value load_size(int64_t position) override;
  Value pushed(int member, int index, DType dtype);
  Value builtin(uint32_t number, bool has_axes);
  Memory more_arguments();

  /// The addresses of the push constants, and of the buffers.
  void *arguments_;
  std::map<int, void *> buffers_;
  std::map<uint32_t, Value> builtins_;
};

} // namespace sartor::codegen::gpu
