#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string_view>

namespace sartor {

constexpr int64_t cache_line_bytes = 64;
constexpr int64_t huge_page_bytes = 2 << 20;

/// The system hands out more than it has, and ends the process that then uses it.
void expect_available(int64_t bytes);

/// Heap memory, aligned to a cache line.
std::shared_ptr<std::byte> allocate(int64_t bytes);

/// Zeroed pages straight from the system, huge where the size is worth it. For weights and arenas.
std::shared_ptr<std::byte> allocate_pages(int64_t bytes);

/// Read-only bytes, and whatever keeps them alive.
struct SharedBytes {
  std::string_view view;
  std::shared_ptr<const void> owner;

  std::byte *bytes() const {
    return reinterpret_cast<std::byte *>(const_cast<char *>(view.data()));
  }
};

SharedBytes map_file(const std::filesystem::path &path);
/// Like `map_file`, in huge pages where the file system has them.
SharedBytes map_file_to_run(const std::filesystem::path &path);
/// Like `map_file`, but a write copies its page and leaves the file as it is.
SharedBytes map_file_for_writing(const std::filesystem::path &path);
/// Gives back the memory of bytes that lie in a `map_file`, which still reads them when asked to.
/// Leaves any other bytes alone.
void release_file_pages(const void *start, int64_t bytes);
/// Likewise: the system then maps only the small pages around each read.
void expect_scattered_reads(const void *start, int64_t bytes);
SharedBytes copy_bytes(std::string_view bytes);

} // namespace sartor
