// The process's resident memory, as /proc reports it. It is inline, so that the benchmarks that
// link only the runtime can use it too.
#pragma once

#include <fstream>
#include <string>

namespace sartor {

/// The most memory that the process has held, mapped files included; 0 where /proc does not say.
inline double peak_megabytes() {
  std::ifstream status("/proc/self/status");
  double kilobytes = 0;
  for (std::string word; status >> word;)
    if (word == "VmHWM:") status >> kilobytes;
  return kilobytes / 1024;
}

} // namespace sartor
