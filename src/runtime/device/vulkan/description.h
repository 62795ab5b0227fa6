// The features and limits of a Vulkan device, as the compiler and plans name them.
#pragma once

#include "sartor/devices.h"
#include "support/message.h"

namespace sartor::vulkan {

// A shader may require the element types "int8", "int16", "float16" and "float64", and the features
// named below.
/// Compute shaders have subgroup arithmetic.
constexpr std::string_view subgroups_feature = "subgroups";
/// NaN, the infinities and the sign of zero are kept, and conversions round to nearest.
constexpr std::string_view ieee_feature = "ieee";
/// The M, N and K of a cooperative matrix multiply with float16 operands and a float32 accumulator.
struct MatrixShape {
  std::string feature() const { return message("matrix", rows, "x", columns, "x", depth); }

  int rows, columns, depth;
};
/// The feature of a device that can run full subgroups of `size` threads.
inline std::string subgroup_feature(int size) { return message("subgroup", size); }

/// Kernels index with int32.
constexpr int64_t max_tensor_bytes = (int64_t{1} << 31) - (1 << 20);

struct Description : DeviceInfo {
  bool has(std::string_view feature) const { return std::ranges::count(features, feature) > 0; }

  /// The most threads and bytes of shared memory in a workgroup.
  int threads = 0, shared_bytes = 0;
  /// The most workgroups in a dispatch, and bytes in an allocation.
  int64_t groups = 0, allocation_bytes = 0;
  /// The supported cooperative matrix shapes, best first.
  std::vector<MatrixShape> matrices = {};
  /// The subgroup size to use with cooperative matrices.
  int subgroup_size = 0;
  /// Whether the driver cuts long loops short; see `loop_probe_count`.
  bool limits_loops = false;
};

/// Whether a `device` option names a GPU. Throws if it starts like a GPU's name but is malformed.
bool is_gpu_name(std::string_view name);

} // namespace sartor::vulkan
