#include "base/memory.h"

#include "base/fork_safety.h"
#include "base/integer.h"

#include <cerrno>
#include <cstdlib>
#include <fcntl.h>
#include <fstream>
#include <map>
#include <optional>
#include <sys/mman.h>
#include <sys/stat.h>
#include <system_error>
#include <unistd.h>

namespace sartor {
namespace {

std::string last_error() { return std::generic_category().message(errno); }

struct OpenFile {
  explicit OpenFile(const std::filesystem::path &path)
      : descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (descriptor < 0) fail("expected a readable file, got: ", last_error());
  }
  OpenFile(const OpenFile &) = delete;
  OpenFile &operator=(const OpenFile &) = delete;
  ~OpenFile() { close(descriptor); }

  int descriptor;
};

/// The read-only mappings that are alive, as the end of each by its start.
using Mappings = std::map<uintptr_t, uintptr_t>;

/// Never destroyed, since a mapping may outlive any static.
Mappings &read_only_mappings() {
  static auto *mappings = new Mappings;
  return *mappings;
}

std::string_view map_privately(const std::filesystem::path &path) {
  OpenFile file(path);
  struct stat status{};
  if (fstat(file.descriptor, &status) != 0) fail("expected a readable file, got: ", last_error());
  if (!S_ISREG(status.st_mode))
    fail("expected a file, got ", S_ISDIR(status.st_mode) ? "a folder" : "a device or a pipe");
  auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return {};
  void *memory = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.descriptor, 0);
  if (memory == MAP_FAILED) fail("cannot map ", size, " bytes: ", last_error());
  return {static_cast<const char *>(memory), size};
}

SharedBytes owned_mapping(std::string_view bytes) {
  if (bytes.empty()) return {};
  auto unmap = [size = bytes.size()](void *start) {
    Mappings &mappings = read_only_mappings();
    {
      std::scoped_lock lock(brief_mutex(&mappings));
      mappings.erase(reinterpret_cast<uintptr_t>(start));
    }
    munmap(start, size);
  };
  return {bytes, std::shared_ptr<void>(const_cast<char *>(bytes.data()), unmap)};
}

/// The `map_file` that holds all of these bytes, as its start and its end.
std::optional<std::pair<uintptr_t, uintptr_t>> mapping_around(uintptr_t first, int64_t bytes) {
  Mappings &mappings = read_only_mappings();
  std::scoped_lock lock(brief_mutex(&mappings));
  auto after = mappings.upper_bound(first);
  if (after == mappings.begin() || first + bytes > std::prev(after)->second) return std::nullopt;
  return *std::prev(after);
}

void advise(uintptr_t begin, uintptr_t end, int advice) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  if (begin < end) madvise(reinterpret_cast<void *>(begin), end - begin, advice);
}

} // namespace

void expect_available(int64_t bytes) {
  static const int64_t limit = [] {
    int64_t installed = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    int64_t allowed = 0;
    return std::ifstream("/sys/fs/cgroup/memory.max") >> allowed ? std::min(installed, allowed)
                                                                 : installed;
  }();
  if (bytes < 0 || bytes > limit)
    fail("cannot allocate ", bytes, " bytes: the process may use ", limit, " at most");
}

std::shared_ptr<std::byte> allocate(int64_t bytes) {
  expect_available(bytes);
  int64_t padded = checked_add(bytes, cache_line_bytes) / cache_line_bytes * cache_line_bytes;
  void *memory = std::aligned_alloc(cache_line_bytes, padded);
  if (!memory) fail("cannot allocate ", bytes, " bytes");
  return {static_cast<std::byte *>(memory), [](std::byte *block) { std::free(block); }};
}

std::shared_ptr<std::byte> allocate_pages(int64_t bytes) {
  expect_available(bytes);
  bool huge = bytes >= huge_page_bytes / 2;
  // One spare huge page to align the start, and one to round up the end.
  int64_t mapped = checked_add(bytes, huge ? 2 * huge_page_bytes : 1);
  void *memory = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) fail("cannot allocate ", bytes, " bytes: ", last_error());
  auto *start = static_cast<std::byte *>(memory);
  if (huge) {
    start += -reinterpret_cast<uintptr_t>(start) % huge_page_bytes;
    madvise(start, round_up(bytes, huge_page_bytes), MADV_HUGEPAGE);
  }
  return {start, [memory, mapped](std::byte *) { munmap(memory, mapped); }};
}

SharedBytes map_file(const std::filesystem::path &path) {
  SharedBytes file = owned_mapping(map_privately(path));
  auto start = reinterpret_cast<uintptr_t>(file.view.data());
  Mappings &mappings = read_only_mappings();
  std::scoped_lock lock(brief_mutex(&mappings));
  mappings[start] = start + file.view.size();
  return file;
}

SharedBytes map_file_to_run(const std::filesystem::path &path) {
  SharedBytes file = map_file(path);
  madvise(file.bytes(), file.view.size(), MADV_HUGEPAGE);
  return file;
}

SharedBytes map_file_for_writing(const std::filesystem::path &path) {
  SharedBytes file = owned_mapping(map_privately(path));
  // This fails only for a file larger than memory, which can then still be read.
  mprotect(file.bytes(), file.view.size(), PROT_READ | PROT_WRITE);
  return file;
}

void release_file_pages(const void *start, int64_t bytes) {
  auto first = reinterpret_cast<uintptr_t>(start);
  // A read maps the pages around it too, and so brings back some of what was released before.
  constexpr uintptr_t neighbourhood = huge_page_bytes;
  if (auto mapping = mapping_around(first, bytes))
    advise(std::max(mapping->first, first / neighbourhood * neighbourhood),
           std::min(mapping->second, round_up(first + bytes, neighbourhood)), MADV_DONTNEED);
}

void expect_scattered_reads(const void *start, int64_t bytes) {
  auto first = reinterpret_cast<uintptr_t>(start);
  constexpr uintptr_t least_stripe = 128 << 10;
  constexpr uintptr_t most_stripes = 1024;
  if (bytes < 4 * huge_page_bytes || !mapping_around(first, bytes)) return;
  // Linux maps all of a cached huge page on any read, but stops at a change of advice.
  uintptr_t stripe = round_up(bytes / most_stripes, least_stripe);
  for (uintptr_t at = round_up(first, stripe); at + stripe <= first + bytes; at += 2 * stripe)
    advise(at, at + stripe, MADV_RANDOM);
}

SharedBytes copy_bytes(std::string_view bytes) {
  auto copy = std::make_shared<const std::string>(bytes);
  return {*copy, copy};
}

} // namespace sartor
