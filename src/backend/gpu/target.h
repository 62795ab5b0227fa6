// The GPU that kernels are generated for: a real device, or a portable baseline.
#pragma once

#include "runtime/device/vulkan/description.h"

namespace sartor::codegen::gpu {

/// The features and limits of a GPU that the generators depend on.
struct Target {
  /// `name` is "portable" or "portable+matrices". It also accepts "native", for which the caller
  /// must use `of` instead, and throws on any other.
  static Target named(const std::string &name);
  static Target of(const vulkan::Description &device);

  bool has(std::string_view feature) const { return std::ranges::count(features, feature) > 0; }
  /// A key that is equal for targets that get the same code.
  std::string str() const;

  /// As named in runtime/device/vulkan/description.h.
  std::vector<std::string> features;
  /// The limits for one workgroup. Every device allows 128 threads and 16 KiB.
  int threads, shared_bytes;
  /// The size limit of one buffer.
  int64_t tensor_bytes;
  /// Whether division is correctly rounded. Vulkan allows an error of 2.5 ULP.
  bool divides_exactly = false;
  /// The shape of the cooperative matrices to use; empty to use none.
  std::optional<vulkan::MatrixShape> matrix = {};
  /// Only kernels with cooperative matrices depend on the subgroup size.
  int subgroup_size = 0;
};

} // namespace sartor::codegen::gpu
