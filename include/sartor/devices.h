// Lists the available devices, and reports where a program's kernels run.
#pragma once

#include "sartor/error.h"

#include <cstdint>
#include <string>
#include <vector>

namespace sartor {

struct DeviceInfo {
  /// The value for a `device` option: "cpu", "vulkan:0" and so on.
  std::string name;
  /// "cpu", "discrete", "integrated", "virtual", "software" or "other".
  std::string kind;
  std::string model = {}, driver = {};
  /// Set only for a GPU.
  int64_t memory_bytes = 0;
  /// The optional features that kernels may require.
  std::vector<std::string> features = {};
  /// Why Sartor cannot use the device, and any other caveat. Both are usually empty.
  std::string problem = {}, warning = {};
};

/// The CPU, and then each Vulkan device. If there is no Vulkan device, an entry named "vulkan"
/// gives the reason in `problem`.
SARTOR_API std::vector<DeviceInfo> devices();

/// Where one kernel of a program runs.
struct KernelPlacement {
  /// A label with the kernel's method, its result type and the source nodes that it computes.
  std::string kernel;
  /// "cpu" or "vulkan".
  std::string device;
  /// In a program for a GPU, why this kernel runs on the CPU.
  std::string reason = {};
  /// The method and the source nodes of `kernel`, apart. Both are empty for a kernel in a package
  /// that stores only the label.
  std::string method = {};
  std::vector<std::string> nodes = {};
  /// The type in which a CPU kernel multiplies, such as "int16", if it rounds its operands or takes
  /// integers. Otherwise empty.
  std::string arithmetic = {};
};

} // namespace sartor
