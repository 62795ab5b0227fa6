// The compiled form of one variant of a function (see guards.h), and how to query and load it. The
// functions that read the plan throw if it is damaged.
#pragma once

#include "runtime/device/cpu/thread_pool.h"
#include "sartor/devices.h"
#include "support/platform/memory.h"

#include <functional>

namespace sartor {

class Engine;
class SizeValues;
namespace plan {
struct KernelInfo;
}
namespace hal {
class Device;
}

/// All that the compiler hands to the runtime, for one kind of CPU.
struct Executable {
  /// A FlatBuffer of plan.fbs.
  SharedBytes plan;
  /// The machine code of all CPU kernels; see `KernelImage`. GPU shaders are in the plan.
  SharedBytes image;
  /// The small constants, at the offsets that the plan gives.
  SharedBytes constants;
  /// The other constants, packed in the layouts that the kernels read. Executables share them.
  std::vector<SharedBytes> weights;
};

/// Makes `constants` and `weights` share memory with equal bytes of other executables; see
/// `intern_weight`.
void intern_constants(Executable &executable);

/// The profile of one kernel launch or runtime op (see ops/runtime_op.h). The fields are those of
/// `Launch` in plan.fbs, and `label` points into the plan.
struct LaunchRecord {
  std::string_view label;
  int64_t operations = 0;
  int64_t traffic_bytes = 0;
  /// Null for a runtime op, and in the packages of older releases.
  const plan::KernelInfo *info = nullptr;
  /// The run's sizes, valid during the observer's call. Null for a runtime op.
  const SizeValues *sizes = nullptr;
  /// A runtime op's name; empty for a kernel.
  std::string_view runtime_op = {};
  double seconds = 0;
};
/// Called after each launch or runtime op, by the thread that called `run`.
using LaunchObserver = std::function<void(const LaunchRecord &)>;

/// Required by a plan that sums over MPI processes, with the runtime op `sum_over_ranks`.
constexpr std::string_view ranks_feature = "ranks";
/// Required by a plan that updates parts of variables in place.
constexpr std::string_view updates_feature = "updates";
/// The features of a plan whose `Preserve` steps have indices, and of one with `Extend` steps.
constexpr std::string_view scatters_feature = "scatters", appends_feature = "appends";
/// The feature of a plan that gives `fourier_rows` real rows.
constexpr std::string_view real_fft_feature = "real-fft";
/// Required by a plan for a GPU.
constexpr std::string_view vulkan_feature = "vulkan";

bool is_for_gpu(const Executable &executable);
/// Where each of the plan's launches and runtime ops runs, in order. It lists both sides of a
/// branch, and a loop's body once.
std::vector<KernelPlacement> placement_of(const Executable &executable);

/// What the plan needs that this CPU or this runtime lacks, such as "avx512".
std::vector<std::string> missing_features(const Executable &executable);

/// Why the plan cannot run on `gpu`, which may be null. Empty if it can, or if it needs no GPU.
std::string gpu_unsupported_reason(const Executable &executable, const hal::Device *gpu);

/// `gpu` is the device for a plan that `is_for_gpu`, and otherwise null. It must outlive the
/// engine. If a feature or the GPU is missing, the engine still reports its ports, but throws when
/// run. Several threads may run the engine at once.
std::shared_ptr<Engine> load_executable(Executable executable, SharedPool pool,
                                        LaunchObserver observer = nullptr,
                                        hal::Device *gpu = nullptr);

} // namespace sartor
