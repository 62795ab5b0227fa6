// Returns freed heap memory to the system. malloc would keep it, and a run, which takes its large
// buffers from the system, would never use it again.
#pragma once

#include <chrono>

namespace sartor {

void trim_heap();

/// Trims the process's heap when it is destroyed. Trimming takes milliseconds, and short work
/// leaves little to free, so it does nothing unless it has lived for `min_lifetime`.
class HeapTrimmer {
public:
  static constexpr std::chrono::milliseconds min_lifetime{100};

  HeapTrimmer() = default;
  HeapTrimmer(const HeapTrimmer &) = delete;
  HeapTrimmer &operator=(const HeapTrimmer &) = delete;
  ~HeapTrimmer();

private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

} // namespace sartor
