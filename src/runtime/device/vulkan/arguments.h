// What a shader is given. It reads memory by address, and so needs no descriptors, and no limit on
// their ranges holds for it.
#pragma once

#include <array>
#include <cstdint>

namespace sartor::vulkan {

constexpr int pushed_buffers = 9, pushed_sizes = 9;

/// The push constants, in the 128 bytes that every device has.
struct Arguments {
  /// The addresses of an array of `MoreArguments`, and of a `RunErrorRecord` for each fault.
  uint64_t more, run_errors;
  std::array<uint64_t, pushed_buffers> buffers;
  /// A launch takes several dispatches where it has too many workgroups for one.
  int32_t first_tile;
  std::array<int32_t, pushed_sizes> sizes;
};
static_assert(sizeof(Arguments) == 128);

struct MoreArguments {
  uint64_t buffer;
  int64_t size;
};

struct RunErrorRecord {
  /// The width of the value's type; 0 until the fault is raised.
  int64_t bits, value;
};

/// Lavapipe before Mesa 26 allows a thread 65,535 loop iterations in all, and then leaves every
/// loop after its first. To detect that, a launch's fault records are followed by one more, whose
/// `value` is this count. A kernel with loops ends with a loop of that many iterations, and raises
/// that fault if it ran fewer. Other drivers get a count of 0, or no records.
constexpr int64_t loop_probe_count = 2;

} // namespace sartor::vulkan
