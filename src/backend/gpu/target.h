#pragma once

#include "runtime/device/vulkan/description.h"

namespace sartor::codegen::gpu {

/// All that the generators know of a GPU.
struct Target {
  /// "portable", or "portable+matrices".
  static Target named(const std::string &name);
  static Target of(const vulkan::Description &device);

  bool has(std::string_view feature) const { return std::ranges::count(features, feature) > 0; }
  /// Equal for two targets that get the same code.
  std::string str() const;

  std::vector<std::string> features;
  /// The most that a workgroup takes. Every device allows 128 threads and 16 KiB.
  int threads, shared_bytes;
  int64_t tensor_bytes;
  /// Vulkan allows a quotient to be off by 2.5 in its last place.
  bool divides_exactly = false;
  std::optional<vulkan::MatrixShape> matrix = {};
  /// For kernels with cooperative matrices. No other depends on it.
  int subgroup_size = 0;
};

} // namespace sartor::codegen::gpu
