// What a Vulkan device can do, in the terms of the compiler and of plans.
#pragma once

#include "sartor/devices.h"
#include "support/message.h"

namespace sartor::vulkan {

// A shader's features are the element types "int8", "int16", "float16" and "float64", and these.
constexpr std::string_view subgroups_feature = "subgroups";
/// NaN, the infinities and the sign of zero are kept, and conversions round to nearest.
constexpr std::string_view ieee_feature = "ieee";
/// Cooperative products of float16, into float32.
struct MatrixShape {
  std::string feature() const { return message("matrix", rows, "x", columns, "x", depth); }

  int rows, columns, depth;
};
/// Subgroups can be made that large, and full.
inline std::string subgroup_feature(int size) { return message("subgroup", size); }

/// Kernels index with int32.
constexpr int64_t max_tensor_bytes = (int64_t{1} << 31) - (1 << 20);

struct Description : DeviceInfo {
  bool has(std::string_view feature) const { return std::ranges::count(features, feature) > 0; }

  /// The most of each: in a workgroup, workgroups in a dispatch, and bytes in an allocation.
  int threads = 0, shared_bytes = 0;
  int64_t groups = 0, allocation_bytes = 0;
  /// The best first.
  std::vector<MatrixShape> matrices = {};
  /// The one to use with those.
  int subgroup_size = 0;
  /// Whether the driver cuts long loops short; see `loop_probe_count`.
  bool limits_loops = false;
};

/// Whether a `device` option names a GPU. Refuses one that only starts like that.
bool is_gpu_name(std::string_view name);

} // namespace sartor::vulkan
