#include "support/platform/page_map.h"

#include "support/platform/zero_pages.h"

#include <fcntl.h>
#include <unistd.h>

namespace sartor {
namespace {

/// Bit 63 says that the page is present, and bit 62 that it is swapped out.
bool is_page_used(uint64_t entry) { return entry >> 62 != 0; }
bool is_file_page(uint64_t entry) { return (entry >> 61 & 1) != 0; }

} // namespace

int64_t system_page_bytes() { return sysconf(_SC_PAGESIZE); }

PageMap::PageMap() : file_(open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC)) {
  // Under an emulator or in a sandbox, the file may describe other addresses or none.
  std::shared_ptr<std::byte> probe = reserve_zeros(3 * page_);
  std::byte *written = probe.get() + page_;
  *static_cast<volatile std::byte *>(written) = std::byte{1};
  is_trusted_ = is_untouched(probe.get()) && !is_clean(written) && is_untouched(written + page_);
  count_ = 0;
}

PageMap::~PageMap() {
  if (file_ >= 0) close(file_);
}

bool PageMap::is_untouched(const std::byte *page) {
  std::optional<uint64_t> entry = entry_of(page);
  return entry && !is_page_used(*entry);
}

bool PageMap::is_clean(const std::byte *page) {
  std::optional<uint64_t> entry = entry_of(page);
  return entry && (!is_page_used(*entry) || is_file_page(*entry));
}

bool PageMap::is_unwritten(std::span<const std::byte> bytes) {
  const std::byte *first = bytes.data() - reinterpret_cast<uintptr_t>(bytes.data()) % page_;
  for (const std::byte *page = first; page < bytes.data() + bytes.size(); page += page_)
    if (!is_clean(page)) return false;
  return true;
}

std::optional<uint64_t> PageMap::entry_of(const std::byte *page) {
  uint64_t number = reinterpret_cast<uintptr_t>(page) / page_;
  if (is_trusted_ && number - first_ >= count_) {
    first_ = number;
    ssize_t got = pread(file_, entries_.data(), sizeof(entries_),
                        static_cast<off_t>(first_ * sizeof(uint64_t)));
    count_ = std::max<ssize_t>(got, 0) / sizeof(uint64_t);
  }
  if (!is_trusted_ || count_ == 0) return std::nullopt;
  return entries_[number - first_];
}

} // namespace sartor
