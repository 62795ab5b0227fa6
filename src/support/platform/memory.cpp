#include "support/platform/memory.h"

#include "support/integer.h"
#include "support/platform/cgroup.h"

#include <cerrno>
#include <cstdlib>
#include <sys/mman.h>
#include <system_error>
#include <unistd.h>

namespace sartor {

int64_t memory_limit() {
  static const int64_t limit = std::min(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
                                        cgroup_memory_limit("/").value_or(INT64_MAX));
  return limit;
}

void expect_available(int64_t bytes) {
  if (bytes < 0 || bytes > memory_limit())
    fail("cannot allocate ", bytes, " bytes: the process may use ", memory_limit(), " at most");
}

std::shared_ptr<std::byte> allocate(int64_t bytes) {
  expect_available(bytes);
  int64_t padded = checked_add(bytes, 2 * cache_line_bytes) / cache_line_bytes * cache_line_bytes;
  // glibc's `aligned_alloc` seldom reuses a freed block for the next of its size, so temporaries
  // would grow the heap.
  auto *memory = static_cast<std::byte *>(std::malloc(padded));
  if (!memory) fail("cannot allocate ", bytes, " bytes");
  return {memory + -reinterpret_cast<uintptr_t>(memory) % cache_line_bytes,
          [memory](std::byte *) { std::free(memory); }};
}

std::shared_ptr<std::byte> allocate_pages(int64_t bytes) {
  expect_available(bytes);
  bool huge = bytes >= huge_page_bytes / 2;
  // One spare huge page to align the start, and one to round up the end.
  int64_t mapped = checked_add(bytes, huge ? 2 * huge_page_bytes : 1);
  void *memory = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED)
    fail("cannot allocate ", bytes, " bytes: ", std::generic_category().message(errno));
  auto *start = static_cast<std::byte *>(memory);
  if (huge) {
    start += -reinterpret_cast<uintptr_t>(start) % huge_page_bytes;
    madvise(start, round_up(bytes, huge_page_bytes), MADV_HUGEPAGE);
  }
  return {start, [memory, mapped](std::byte *) { munmap(memory, mapped); }};
}

SharedBytes copy_bytes(std::string_view bytes) {
  auto copy = std::make_shared<const std::string>(bytes);
  return {*copy, copy};
}

} // namespace sartor
