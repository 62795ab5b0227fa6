// Allocates host memory, within the limit of the machine or the cgroup.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string_view>

namespace sartor {

constexpr int64_t cache_line_bytes = 64;
constexpr int64_t huge_page_bytes = 2 << 20;

/// The machine's memory in bytes, or the cgroup's limit if that is lower.
int64_t memory_limit();
/// Throws if `bytes` alone exceeds `memory_limit`: Linux would overcommit, and later kill the
/// process. Memory that is already in use is not counted.
void expect_available(int64_t bytes);

/// Uninitialised heap memory, aligned to a cache line. Like `allocate_pages`, it throws on failure.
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

SharedBytes copy_bytes(std::string_view bytes);

} // namespace sartor
