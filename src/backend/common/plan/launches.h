// From generated kernels to the steps of a plan.
#pragma once

#include "backend/common/fusion_group.h"
#include "backend/common/plan/schedule.h"

namespace sartor::codegen {

/// A launch without its buffers, so that it serves every region of the same structure.
struct LaunchTemplate {
  plan::LaunchT launch;
  /// In terms of the tensors of the chain for which it was generated.
  std::vector<KernelBuffer> buffers;
};

struct Generated {
  /// Whether it serves other chains with its `key_of`. A fault names its own source node.
  bool is_reusable() const {
    return std::ranges::all_of(launch_templates,
                               [](const LaunchTemplate &r) { return r.launch.run_errors.empty(); });
  }

  std::vector<Tensor> tensors;
  std::vector<LaunchTemplate> launch_templates = {};
};

void add_run_errors(const std::vector<RunError> &run_errors, SizeTable &sizes,
                    plan::LaunchT &launch);
void add_launches(const Generated &generated, const FusionGroup &fusion_group, BufferTable &buffers,
                  Steps &steps);

/// Calls `work` with each number below `count`, on all available CPUs.
void in_parallel(size_t count, const std::function<void(size_t)> &work);

} // namespace sartor::codegen
