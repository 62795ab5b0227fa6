// The one way in which generated code is loaded.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

namespace sartor {

/// Runs tiles [first_tile, end_tile). A result other than 0 names the check that failed.
using Kernel = int32_t (*)(std::byte *const *buffers, const int64_t *dims, int64_t first_tile,
                           int64_t end_tile, std::byte *scratch);

/// A kernel's scratch starts with this many bytes in which it notes a fault: first the int64 value
/// that it found, and then its own int64 copy of the result.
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
  explicit KernelImage(std::span<const std::byte> image);

  Kernel kernel_at(int64_t offset) const { return reinterpret_cast<Kernel>(code_.get() + offset); }

private:
  std::shared_ptr<std::byte> code_;
};

} // namespace sartor
