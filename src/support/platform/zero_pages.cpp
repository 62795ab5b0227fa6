#include "support/platform/zero_pages.h"

#include "support/integer.h"
#include "support/platform/fork_safety.h"
#include "support/platform/page_map.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstring>
#include <map>
#include <optional>
#include <sys/mman.h>
#include <system_error>

namespace sartor {
namespace {

std::byte *map_zeros(uint64_t bytes, int protection) {
  void *memory =
      mmap(nullptr, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED)
    fail("cannot allocate ", bytes,
         " bytes of address space: ", std::generic_category().message(errno));
  return static_cast<std::byte *>(memory);
}

/// Requests are rounded up to a power of two, each of which has one mapping.
std::atomic<std::byte *> &shared_mapping_for(uint64_t bytes) {
  static std::array<std::atomic<std::byte *>, 65> mappings;
  return mappings[std::bit_width(bytes - 1)];
}

/// The size of each live result of `reserve_zeros`, by its start. Guarded by its `brief_mutex`.
std::map<const std::byte *, size_t> &reservations() {
  static auto *all = new std::map<const std::byte *, size_t>(); // Outlives static programs.
  return *all;
}

bool is_reservation(std::span<const std::byte> bytes) {
  auto &all = reservations();
  std::scoped_lock lock(brief_mutex(&all));
  auto found = all.find(bytes.data());
  return found != all.end() && found->second == bytes.size();
}

} // namespace

bool holds_only_zeros(std::span<const std::byte> bytes) {
  return bytes[0] == std::byte{0} &&
         std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0;
}

std::shared_ptr<std::byte> shared_zeros(int64_t bytes) {
  uint64_t wanted = std::max<int64_t>(bytes, 1), mapped = std::bit_ceil(wanted);
  std::atomic<std::byte *> &mapping = shared_mapping_for(wanted);
  if (std::byte *known = mapping.load(); !known) {
    std::byte *fresh = map_zeros(mapped, PROT_READ);
    if (!mapping.compare_exchange_strong(known, fresh)) munmap(fresh, mapped);
  }
  return {mapping.load(), [](std::byte *) {}};
}

bool is_shared_zeros(std::span<const std::byte> bytes) {
  return !bytes.empty() && bytes.data() == shared_mapping_for(bytes.size()).load();
}

std::shared_ptr<std::byte> reserve_zeros(int64_t bytes) {
  size_t mapped = std::max<int64_t>(bytes, 1);
  auto &all = reservations();
  auto release = [&all, mapped](std::byte *start) {
    {
      std::scoped_lock lock(brief_mutex(&all));
      all.erase(start);
    }
    munmap(start, mapped);
  };
  std::shared_ptr<std::byte> memory(map_zeros(mapped, PROT_READ | PROT_WRITE), release);
  madvise(memory.get(), mapped, MADV_NOHUGEPAGE);
  std::scoped_lock lock(brief_mutex(&all));
  all[memory.get()] = mapped;
  return memory;
}

bool is_sparse(std::span<const std::byte> bytes) {
  return is_shared_zeros(bytes) || is_reservation(bytes);
}

void for_each_nonzero_run(std::span<const std::byte> bytes,
                          const std::function<void(int64_t, int64_t)> &visit) {
  if (is_shared_zeros(bytes)) return;
  std::optional<PageMap> pages;
  if (is_reservation(bytes)) pages.emplace();
  int64_t size = std::ssize(bytes), page = system_page_bytes(), start = 0;
  for (int64_t at = 0; at < size; at += page) {
    bool is_zeros = (pages && pages->is_untouched(&bytes[at])) ||
                    holds_only_zeros(bytes.subspan(at, std::min(page, size - at)));
    if (!is_zeros) continue;
    if (start < at) visit(start, at - start);
    start = at + page;
  }
  if (start < size) visit(start, size - start);
}

bool is_mostly_zeros(std::span<const std::byte> bytes) {
  if (std::ssize(bytes) < min_sparse_bytes) return false;
  int64_t used = 0;
  for_each_nonzero_run(bytes, [&](int64_t /*offset*/, int64_t size) { used += size; });
  return used < std::ssize(bytes) / 2;
}

std::shared_ptr<std::byte> sparse_copy(std::span<const std::byte> bytes) {
  std::shared_ptr<std::byte> copy = reserve_zeros(std::ssize(bytes));
  for_each_nonzero_run(bytes, [&](int64_t offset, int64_t size) {
    std::memcpy(copy.get() + offset, &bytes[offset], size);
  });
  return copy;
}

} // namespace sartor
