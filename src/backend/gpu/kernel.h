// The GPU kernels of one fusion group or runtime op during generation: each kernel's shader, buffer
// arguments and dispatch size. A tile here is one workgroup.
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

  /// Binds a graph tensor outside the stitched region as a buffer argument, once however often it
  /// is called. Stores must go through `write`, from which the runtime places its barriers.
  /// Large constants of fewer than eight bits stay packed.
  Memory read(const Tensor &outer);
  Memory write(const Tensor &outer);
  /// Binds the constant `outer`, whose elements fit `bits` bits. With fewer than eight, the device
  /// holds only those. If there is a `view`, as [K..., N], it holds that view's elements instead.
  Memory read_constant(const Tensor &outer, int bits, const std::optional<StridedView> &view = {});

  /// A temporary device buffer that the kernels of one fusion group share. Unlike a CPU kernel's
  /// scratch, it is not per thread; the plan calls it a `Workspace`.
  struct Scratch {
    int number;
    Dim elements;
    DType dtype;
  };
  Memory read(const Scratch &scratch);
  Memory write(const Scratch &scratch);

  /// Reports a run-time error where `is_bad` holds, with `value` in its message. The thread
  /// continues.
  void fail_where(const Value &is_bad, const Value &value, RunError run_error);
  /// Returns `given` as an int32, plus `size` if it is negative. An index outside [-size, size)
  /// reports a run-time error, and gives -1.
  Value checked_index(const Value &given, const SourceLoc &source_loc, const Dim &size);

  /// Emits `body` with one thread for each index below `count`, and sets `tiles`.
  void for_each(const Dim &count, const std::function<void(const Value &)> &body);

  /// Ends the kernel, and returns a text that is equal only for identical kernels.
  std::string finish();

  std::unique_ptr<Shader> shader;
  Shader &code = *shader;
  /// The algorithm's name in profiles.
  std::string method;
  /// The number of workgroups.
  Dim tiles;
  /// The kernels of a fusion group that set this write disjoint elements of the result, and so need
  /// no barrier between them.
  bool is_part = false;
  /// Whether a profile attributes the fusion group's work to this kernel. A run launches only one
  /// of the kernels that set this.
  bool counts_work = true;
  std::vector<KernelBuffer> buffers;
  /// The indices in `buffers` of those that the kernel writes.
  std::vector<int> written;
  std::vector<RunError> run_errors;

private:
  Memory add(const KernelBuffer &buffer, DType dtype, bool is_written);

  /// The results of `read_constant` without a view.
  std::map<const void *, Memory> packed_;
};

/// The kernels in the order in which they are launched. References to them stay valid as more are
/// added.
struct Kernels {
  /// Adds a kernel with `threads` threads in each workgroup, by default the target's maximum.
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

/// 1 if `a` >= `b`, and otherwise 0. Multiplying `Kernel::tiles` by this selects a kernel at run
/// time.
inline Dim is_at_least(const Dim &a, const Dim &b) { return Dim::min(Dim::max(a - b + 1, 0), 1); }

} // namespace sartor::codegen::gpu
