// The arguments of a shader. Buffers are passed by device address, so shaders need no descriptors
// and are not subject to descriptor range limits.
#pragma once

#include <array>
#include <cstdint>

namespace sartor::vulkan {

constexpr int pushed_buffers = 9, pushed_sizes = 9;

/// The push constants. They fit the 128 bytes that every device supports.
struct Arguments {
  /// The device addresses of two arrays: `MoreArguments`, for the buffers and sizes that do not fit
  /// here, and a `RunErrorRecord` for each run-time error that the kernel can report.
  uint64_t more, run_errors;
  std::array<uint64_t, pushed_buffers> buffers;
  /// The index of this dispatch's first workgroup. A launch is split into several dispatches if it
  /// has too many workgroups for one.
  int32_t first_tile;
  /// The values of `Launch.argument_sizes`; see plan.fbs.
  std::array<int32_t, pushed_sizes> sizes;
};
static_assert(sizeof(Arguments) == 128);

/// Entry i holds buffer number `pushed_buffers + i` and size number `pushed_sizes + i`.
struct MoreArguments {
  uint64_t buffer;
  int64_t size;
};

struct RunErrorRecord {
  /// `value` is the offending integer, or the bits of the offending float. `bits` is the bit width
  /// of its type, and is 0 until the error is raised.
  int64_t bits, value;
};

/// Lavapipe before Mesa 26 allows a thread 65,535 loop iterations in all, and then exits every loop
/// after one iteration. To detect that, a launch's error records are followed by one more, whose
/// `value` is this count. A kernel with loops ends with a loop of that many iterations, and raises
/// that error if it ran fewer. Other drivers get a count of 0, or no records.
constexpr int64_t loop_probe_count = 2;

} // namespace sartor::vulkan
