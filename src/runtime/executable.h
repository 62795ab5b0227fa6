#pragma once

#include "sartor/array.h"

#include <functional>

namespace sartor {

class Engine;
class ThreadPool;

/// All that the compiler hands to the runtime.
struct Executable {
  /// A FlatBuffer of plan.fbs.
  std::vector<uint8_t> plan;
  std::vector<std::byte> image;
  /// Bytes, packed as the kernels read them.
  Array constants;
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

/// `threads` of 0 uses every available CPU.
std::shared_ptr<ThreadPool> make_thread_pool(int threads);

/// Refuses code that this machine cannot run.
std::shared_ptr<Engine> load_executable(Executable executable, std::shared_ptr<ThreadPool> pool,
                                        LaunchObserver observer = nullptr);

} // namespace sartor
