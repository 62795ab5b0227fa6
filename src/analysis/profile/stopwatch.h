// Timing for benchmarks.
#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

namespace sartor::analysis {

/// Measures the time since it was made.
class Stopwatch {
public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }
  double milliseconds() const { return seconds() * 1e3; }

private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

/// `samples` must not be empty.
inline double quantile(std::vector<double> samples, double fraction) {
  std::ranges::sort(samples);
  return samples[static_cast<size_t>(fraction * static_cast<double>(samples.size() - 1))];
}

} // namespace sartor::analysis
