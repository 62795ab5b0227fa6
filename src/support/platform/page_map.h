// Asks Linux about this process's page tables.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace sartor {

int64_t system_page_bytes();

/// Each query gives false if the answer is not known, and is fastest on ascending addresses. The
/// entries are cached, so an object serves one pass. `mincore` would leave out swapped pages.
class PageMap {
public:
  PageMap();
  PageMap(const PageMap &) = delete;
  PageMap &operator=(const PageMap &) = delete;
  ~PageMap();

  /// For private anonymous memory: whether the page is still zeros, and reading it would fault.
  bool is_untouched(const std::byte *page);
  /// For a private mapping of a file: whether no page has been copied for a write.
  bool is_unwritten(std::span<const std::byte> bytes);

private:
  std::optional<uint64_t> entry_of(uint64_t page_number);

  int file_;
  int64_t page_ = system_page_bytes();
  bool is_trusted_ = true;
  /// The entries of `count_` pages, from page number `first_` on.
  std::array<uint64_t, 512> entries_{};
  uint64_t first_ = 0, count_ = 0;
};

} // namespace sartor
