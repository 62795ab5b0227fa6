#pragma once

#include "sartor/array.h"

#include <functional>

namespace sartor {

class Engine;

/// All that the compiler hands to the runtime.
struct Executable {
  /// A FlatBuffer of plan.fbs.
  std::vector<uint8_t> plan;
  std::vector<std::byte> image;
  /// Bytes, packed as the kernels read them.
  Array constants;
};

/// Told how long each kernel took, by the thread that called `run`.
using LaunchObserver = std::function<void(std::string_view label, double seconds)>;

/// Refuses code that this machine cannot run. `threads` of 0 uses every available CPU.
std::shared_ptr<Engine> load_executable(Executable executable, int threads,
                                        LaunchObserver observer = nullptr);

} // namespace sartor
