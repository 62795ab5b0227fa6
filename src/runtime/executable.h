#pragma once

#include "base/memory.h"
#include "runtime/thread_pool.h"

#include <functional>

namespace sartor {

class Engine;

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

/// What the plan needs that this machine or this runtime lacks, such as "avx512".
std::vector<std::string> missing_features(const Executable &executable);

/// Where features are missing, the engine has its ports, and refuses to run.
std::shared_ptr<Engine> load_executable(Executable executable, SharedPool pool,
                                        LaunchObserver observer = nullptr);

} // namespace sartor
