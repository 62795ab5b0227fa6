// Asks Linux what backs each page of the process. `mincore` would not do, since it leaves out
// swapped pages.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace sartor {

int64_t system_page_bytes();

/// Each query is false if the answer is not known, and is fastest on ascending addresses.
class PageMap {
public:
  PageMap();
  PageMap(const PageMap &) = delete;
  PageMap &operator=(const PageMap &) = delete;
  ~PageMap();

  /// Whether the page is neither present nor swapped out. In private anonymous memory it then holds
  /// zeros, and reading it would cost a page fault.
  bool is_untouched(const std::byte *page);
  /// Whether the process has no private copy of the page, so that unmapping it loses nothing.
  bool is_clean(const std::byte *page);
  /// Whether all pages of `bytes` are clean. Entries are cached, so an object serves one pass.
  bool is_unwritten(std::span<const std::byte> bytes);

private:
  std::optional<uint64_t> entry_of(const std::byte *page);

  int file_;
  int64_t page_ = system_page_bytes();
  bool is_trusted_ = true;
  /// The entries of `count_` pages, from page number `first_` on.
  std::array<uint64_t, 512> entries_{};
  uint64_t first_ = 0, count_ = 0;
};

} // namespace sartor
