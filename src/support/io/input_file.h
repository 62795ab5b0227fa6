// Reads files into private memory, which later changes to the file do not affect.
#pragma once

#include "support/platform/memory.h"

#include <filesystem>
#include <sys/stat.h>

namespace sartor {

/// A regular file that is open for reading. Errors leave out its path.
class InputFile {
public:
  /// Throws if the path cannot be opened, or is not a regular file.
  explicit InputFile(const std::filesystem::path &path);
  InputFile(const InputFile &) = delete;
  InputFile &operator=(const InputFile &) = delete;
  ~InputFile();

  int descriptor() const { return descriptor_; }
  /// As of when the file was opened.
  const struct stat &status() const { return status_; }
  int64_t size() const { return status_.st_size; }

  /// Reads `count` bytes. Throws if the file no longer has them. Several threads may call it at
  /// once.
  void read(int64_t offset, int64_t count, std::byte *target) const;
  /// At most `max_bytes` from the start, in writable memory that is aligned to a cache line.
  SharedBytes read_start(int64_t max_bytes) const;
  /// Like `read_start`, for the whole file. Fails if the file is written to meanwhile.
  SharedBytes read_all() const;

private:
  int descriptor_;
  struct stat status_{};
};

/// Whether two statuses of one file show no write between them.
bool same_size_and_mtime(const struct stat &a, const struct stat &b);

} // namespace sartor
