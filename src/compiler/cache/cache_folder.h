// The folder of the compile cache: where it is, whether it is safe, and what to evict from it.
#pragma once

#include <filesystem>
#include <functional>
#include <iosfwd>

namespace sartor {

/// A file of the cache. See "The compile cache" in docs/architecture.md.
struct CacheEntry {
  enum class Kind : uint8_t { executable, program, model };
  Kind kind;
  /// 32 hexadecimal digits.
  std::string key;
};

class CacheFolder {
public:
  /// A cache that is off.
  CacheFolder() = default;
  /// An empty `path` stands for the default folder. The cache is off if SARTOR_CACHE_MB is 0, or
  /// the compiler has no build ID. Throws for a malformed SARTOR_CACHE_MB.
  explicit CacheFolder(const std::filesystem::path &path);

  bool is_off() const { return is_off_; }
  /// Whether the cache is on, and its folder exists and only this user can write to it. Entries are
  /// code that this process will run, so nothing below may be called otherwise.
  bool is_safe() const;
  /// Creates the folder if it is missing, and returns `is_safe`.
  bool create() const;

  std::filesystem::path path_of(const CacheEntry &entry) const;
  void mark_used(const CacheEntry &entry) const;
  /// Atomically replaces the entry by the `bytes` bytes that `fill` writes, and evicts the least
  /// recently used entries to make room. Returns false if it exceeds the size limit or cannot be
  /// written.
  bool write(const CacheEntry &entry, uint64_t bytes,
             const std::function<void(std::ostream &)> &fill) const;

private:
  /// Returns false, and evicts nothing, if an entry of that size cannot fit.
  bool make_room(uint64_t bytes) const;
  uint64_t size_limit(uint64_t largest_entry, uint64_t used) const;

  bool is_off_ = true;
  std::filesystem::path path_;
  /// 0 where SARTOR_CACHE_MB is not set.
  uint64_t max_bytes_ = 0;
};

} // namespace sartor
