// Turns generated kernels into the launch steps of a plan. A launch is one call of a kernel over
// all its work items; see `Launch` in runtime/plan.fbs.
#pragma once

#include "backend/common/fusion_group.h"
#include "backend/common/plan/schedule.h"

namespace sartor::codegen {

/// A launch whose buffers are not yet assigned, so that every region of the same structure can use
/// it.
struct LaunchTemplate {
  /// Here `launch.weights` is an index into `buffers`, and not yet a buffer of the plan.
  plan::LaunchT launch;
  /// The tensors here are those of the fusion group for which the kernel was generated.
  std::vector<KernelBuffer> buffers;
};

/// The launches that were generated for one fusion group, and that group's `tensors_of`, followed
/// by any constants that its kernels borrow from other groups.
struct Generated {
  /// Whether other groups with the same `key_of` can use these launches. A launch that can report a
  /// run-time error cannot be shared, since the error names its source location.
  bool is_reusable() const {
    return std::ranges::all_of(launch_templates, [](const LaunchTemplate &each) {
      return each.launch.run_errors.empty();
    });
  }

  std::vector<Tensor> tensors;
  std::vector<LaunchTemplate> launch_templates = {};
};

/// The `Launch.info` of a launch template. `add_launches` adds the nodes, and prints the label.
std::unique_ptr<plan::KernelInfoT> kernel_info(std::string_view method, const TensorType &result);
/// Appends the errors to `launch.run_errors`, in order.
void add_run_errors(const std::vector<RunError> &run_errors, SizeTable &sizes,
                    plan::LaunchT &launch);
/// Appends the launches to `steps`, substituting the tensors of `node` and then `borrowed` for
/// `generated.tensors`. Adds their constants and workspaces to `buffers`, and records the uses.
void add_launches(const Generated &generated, const Node &node, BufferTable &buffers, Steps &steps,
                  const std::vector<Tensor> &borrowed = {});

/// Calls `work` with each number below `count`, on up to `cpus` threads. Returns once all calls
/// have ended, and rethrows an exception from any of them.
void in_parallel(size_t count, int cpus, const std::function<void(size_t)> &work);

} // namespace sartor::codegen
