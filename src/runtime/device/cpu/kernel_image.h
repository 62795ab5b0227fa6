// The one way in which generated code is loaded.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

namespace sartor {

/// Runs tiles [first_tile, end_tile). A result other than 0 names the check that failed.
using Kernel = int32_t (*)(std::byte *const *buffers, const int64_t *dims, int64_t first_tile,
                           int64_t end_tile, std::byte *scratch);

/// How each thread's scratch starts. All of the scratch lasts through the calls of one launch.
struct ScratchHeader {
  /// A kernel notes a fault here: the value that it found, and its own copy of the result.
  int64_t run_error_value = 0;
  int64_t run_error = 0;
  /// The kernel's own notes of what the scratch holds.
  std::array<int64_t, 2> memos{-1, -1};
  /// For prefetching: the tile that this thread should end on, and how many bytes from the header
  /// the weights lie that it should need after that.
  int64_t last_tile = -1;
  int64_t upcoming_weights = 0;
};
constexpr int64_t scratch_header_bytes = 64;

struct OutsideCall {
  std::string_view name;
  void (*address)();
};

/// All that generated code may call. An image starts with one address for each, in this order,
/// which the loader fills in. Append only.
std::span<const OutsideCall> outside_calls();
/// Room for those addresses, and for the ones that later versions add.
constexpr int64_t call_table_bytes = 1024;

/// Position-independent code, mapped and made executable.
class KernelImage {
public:
  explicit KernelImage(std::string_view image);

  Kernel kernel_at(int64_t offset) const { return reinterpret_cast<Kernel>(code_.get() + offset); }

private:
  std::shared_ptr<std::byte> code_;
};

} // namespace sartor
