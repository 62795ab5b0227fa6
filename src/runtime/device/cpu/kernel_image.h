// The calling convention of CPU kernels, and the loader for their machine code. A launch of a
// kernel is divided into tiles: independent work items, which threads share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

namespace sartor {

/// Runs tiles [first_tile, end_tile). `buffers` holds the addresses of `Launch.buffers`, and `dims`
/// the values of `Launch.argument_sizes`; see plan.fbs. `scratch` is the thread's own, and starts
/// with a `ScratchHeader`. Returns 0, or n to report entry n - 1 of `Launch.run_errors`.
using Kernel = int32_t (*)(std::byte *const *buffers, const int64_t *dims, int64_t first_tile,
                           int64_t end_tile, std::byte *scratch);

/// The start of each thread's scratch memory. Scratch persists across the kernel calls of one
/// launch.
struct ScratchHeader {
  /// A kernel records a run-time error here: the offending value, and the code that it will return.
  int64_t run_error_value = 0;
  int64_t run_error = 0;
  /// The flags of the compiler's `Kernel::once`: all bits are set at the start of a launch, and the
  /// kernel clears one when it has done that work.
  int64_t memos = -1;
  /// The blocks of rows that the runtime chose for a launch with a `RowSplit`, or -1 for the
  /// fewest.
  int64_t row_blocks = -1;
  /// For prefetching: the last tile that this thread is expected to run, and the byte offset from
  /// this header of the weights that the thread is expected to need in the next launch.
  int64_t last_tile = -1;
  int64_t upcoming_weights = 0;
};
constexpr int64_t scratch_header_bytes = 64;

/// A function of the C library.
struct OutsideCall {
  std::string_view name;
  void (*address)();
};

/// Every external function that generated code may call. An image starts with a table of their
/// addresses, in this order, which the loader fills in. Append only.
std::span<const OutsideCall> outside_calls();
/// The size of that address table, with room for later additions.
constexpr int64_t call_table_bytes = 1024;

/// Position-independent code, mapped and made executable.
class KernelImage {
public:
  /// Copies `image`, and fills in its address table.
  explicit KernelImage(std::string_view image);

  /// `offset` is in bytes, from `Plan.kernel_offsets`. The result is valid while the image lives.
  Kernel kernel_at(int64_t offset) const { return reinterpret_cast<Kernel>(code_.get() + offset); }

private:
  std::shared_ptr<std::byte> code_;
};

} // namespace sartor
