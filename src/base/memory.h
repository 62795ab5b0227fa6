#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string_view>

namespace sartor {

constexpr int64_t cache_line_bytes = 64;

/// Heap memory, aligned to a cache line.
std::shared_ptr<std::byte> allocate(int64_t bytes);

/// Zeroed pages straight from the system, huge where the size is worth it. For weights and arenas.
std::shared_ptr<std::byte> allocate_pages(int64_t bytes);

/// Read-only bytes, and whatever keeps them alive.
struct SharedBytes {
  std::string_view view;
  std::shared_ptr<const void> owner;
};

SharedBytes map_file(const std::filesystem::path &path);
SharedBytes copy_bytes(std::string_view bytes);

} // namespace sartor
