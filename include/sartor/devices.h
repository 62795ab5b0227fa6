#pragma once

#include "sartor/error.h"

#include <cstdint>
#include <string>
#include <vector>

namespace sartor {

struct DeviceInfo {
  /// As `device` takes it: "cpu", "vulkan:0" and so on.
  std::string name;
  /// "cpu", "discrete", "integrated", "virtual", "software" or "other".
  std::string kind;
  std::string model = {}, driver = {};
  /// Of a GPU.
  int64_t memory_bytes = 0;
  /// Those that kernels may ask for.
  std::vector<std::string> features = {};
  /// Why Sartor cannot use it, and what else to beware of. Both are mostly empty.
  std::string problem = {}, warning = {};
};

/// The CPU, and then each Vulkan device. Where there is none, an entry "vulkan" has the `problem`.
SARTOR_API std::vector<DeviceInfo> devices();

/// Where one kernel of a program runs.
struct KernelPlacement {
  /// Its method, its result and the source nodes that it holds.
  std::string kernel;
  /// "cpu" or "vulkan".
  std::string device;
  /// For one that a GPU leaves to the CPU.
  std::string reason = {};
};

} // namespace sartor
