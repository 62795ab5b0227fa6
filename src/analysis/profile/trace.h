// Writes kernel timings in Chrome's trace format.
#pragma once

#include "runtime/exec/executable.h"

#include <chrono>

namespace sartor::analysis {

/// Records the first timed runs as events for chrome://tracing and Perfetto.
class Trace {
public:
  /// Must be called when the launch ends.
  void add_launch(const LaunchRecord &launch);
  /// Must be called when the run ends, with its duration. Only the first 10 runs are kept.
  void add_run(double seconds);
  void clear() { *this = {}; }
  void write(const std::filesystem::path &path) const;

private:
  struct Event {
    std::string name;
    double start, microseconds;
    int64_t operations = 0, bytes = 0;
    bool is_run = false;
  };

  double microseconds_ago(double seconds) const;

  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::vector<Event> events_;
  int runs_ = 0;
};

} // namespace sartor::analysis
