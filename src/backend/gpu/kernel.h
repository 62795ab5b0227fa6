// The kernels of one chain while they are generated, with their buffers.
#pragma once

#include "backend/common/plan/buffer_table.h"
#include "backend/common/position.h"
#include "backend/common/region.h"
#include "backend/gpu/shader.h"

#include <deque>

namespace sartor::codegen::gpu {

class Kernel {
public:
  Kernel(CodeContext &context, const Target &target, std::string_view method, int threads)
      : shader(std::make_unique<Shader>(context, target, threads)), method(method) {}

  /// A tensor of the graph around the region.
  Memory read(const Tensor &outer);
  Memory write(const Tensor &outer);
  Memory add_constant(ConstantData data, DType dtype);

  /// Room that the kernels of a chain share.
  struct Scratch {
    int number;
    Dim elements;
    DType dtype;
  };
  Memory read(const Scratch &scratch);
  Memory write(const Scratch &scratch);

  /// Fails the run where `is_bad` holds, naming `value`. The thread runs on.
  void fail_where(const Value &is_bad, const Value &value, RunError run_error);
  /// An int32, counted from the start. One out of range fails the run, and gives -1.
  Value checked_index(const Value &given, const std::string &source_loc, const Dim &size);

  /// Emits `body`, with a thread for each number below `count`.
  void for_each(const Dim &count, const std::function<void(const Value &)> &body);

  /// Ends the kernel, and gives a text that only equal kernels share.
  std::string finish();

  std::unique_ptr<Shader> shader;
  Shader &code = *shader;
  std::string method;
  /// The number of workgroups.
  Dim tiles;
  /// Whether it writes other elements than the chain's other kernels for which this holds.
  bool is_part = false;
  /// Whether a profile counts the chain's work for it, of which kernels a run launches one.
  bool counts_work = true;
  std::vector<KernelBuffer> buffers;
  std::vector<int> written;
  std::vector<RunError> run_errors;

private:
  Memory add(const KernelBuffer &buffer, DType dtype, bool is_written);
};

struct Kernels {
  /// By default, with the most threads that a workgroup takes.
  Kernel &add(std::string_view method, int threads = 0) {
    return all.emplace_back(context, target, method, threads > 0 ? threads : target.threads);
  }
  Kernel::Scratch add_scratch(const Dim &elements, DType dtype) {
    return {scratches++, elements, dtype};
  }

  CodeContext &context;
  const Target &target;
  std::deque<Kernel> all = {};
  int scratches = 0;
};

/// 1 where `a` is at least `b`, and else 0. Times this, a kernel has tiles only in some runs.
inline Dim is_at_least(const Dim &a, const Dim &b) { return Dim::min(Dim::max(a - b + 1, 0), 1); }

} // namespace sartor::codegen::gpu
