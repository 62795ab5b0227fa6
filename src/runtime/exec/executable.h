#pragma once

#include "runtime/device/cpu/thread_pool.h"
#include "sartor/devices.h"
#include "support/platform/memory.h"

#include <functional>

namespace sartor {

class Engine;
namespace vulkan {
class Device;
}

/// All that the compiler hands to the runtime, for one kind of CPU.
struct Executable {
  /// A FlatBuffer of plan.fbs.
  SharedBytes plan;
  SharedBytes image;
  /// Packed as the kernels read them.
  SharedBytes constants;
};

/// One launch of a kernel or a routine; see plan.fbs.
struct LaunchRecord {
  std::string_view label;
  int64_t operations = 0;
  int64_t traffic_bytes = 0;
  double seconds = 0;
};
/// Called by the thread that called `run`.
using LaunchObserver = std::function<void(const LaunchRecord &)>;

/// The feature of plans that call the routine `sum_over_ranks`.
constexpr std::string_view ranks_feature = "ranks";
/// That of a plan that changes parts of variables in place.
constexpr std::string_view updates_feature = "updates";
/// That of a plan for a GPU.
constexpr std::string_view vulkan_feature = "vulkan";

bool is_for_gpu(const Executable &executable);
/// Its launches and routines, in order.
std::vector<KernelPlacement> placement_of(const Executable &executable);

/// What the plan needs that this CPU or this runtime lacks, such as "avx512".
std::vector<std::string> missing_features(const Executable &executable);

/// Why the plan cannot run on that GPU, which may be null; empty if it can.
std::string gpu_unsupported_reason(const Executable &executable, const vulkan::Device *gpu);

/// Where features or the GPU are missing, the engine has its ports, and refuses to run.
std::shared_ptr<Engine> load_executable(Executable executable, SharedPool pool,
                                        LaunchObserver observer = nullptr,
                                        vulkan::Device *gpu = nullptr);

} // namespace sartor
