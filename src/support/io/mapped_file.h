// Memory-mapped files. A mapping saves memory, but reflects every later write to its file. So code
// that reads a mapping runs inside `with_mapped_files`, which fails if the file has changed. Code
// that cannot do so, such as a program's run, works on a copy.
#pragma once

#include "sartor/array.h"
#include "support/io/digest.h"
#include "support/message.h"
#include "support/platform/memory.h"

#include <filesystem>
#include <optional>

namespace sartor {

/// A checked mapping: one that can tell whether its file has been written to.
class MappedFile;
using MappedFiles = std::vector<std::shared_ptr<MappedFile>>;

/// The read-only bytes of a file. If it has at least 1 MiB and this thread is inside
/// `with_mapped_files`, they are a checked mapping, which joins the innermost scope. Otherwise they
/// are read into memory.
SharedBytes map_file(const std::filesystem::path &path);
/// A plain mapping, which nothing checks: the user has promised that the file will not change.
SharedBytes map_file_unchecked(const std::filesystem::path &path);

/// The checked mappings that hold these arrays, or the sources of lazy ones, each once.
MappedFiles mapped_files_of(std::span<const Array> arrays);
/// Replaces each mapping by a copy at the same address, so that its file may change.
void copy_into_memory(const MappedFiles &files);
/// Copies the array if it is lazy or lies in a checked mapping, and otherwise returns it unchanged.
Array unmapped(const Array &array);
NamedArrays unmapped(const NamedArrays &arrays);

/// Releases the resident pages of mapped bytes, which stay readable. Does nothing for other memory.
void release_file_pages(const void *start, int64_t bytes);
void release_file_pages(const MappedFiles &files);
/// A hint, and not a check: advises the system to map only the small pages around each read of
/// these bytes. Does nothing for a small range, or for memory that is not mapped from a file.
void expect_scattered_reads(const void *start, int64_t bytes);

/// Tracks the mapped files that a thread is reading: those passed in, and those that `map_file`
/// maps within the scope.
class MappedFileScope {
public:
  /// Throws if a file's content differs from when it was loaded.
  explicit MappedFileScope(MappedFiles files);
  MappedFileScope(const MappedFileScope &) = delete;
  MappedFileScope &operator=(const MappedFileScope &) = delete;
  ~MappedFileScope();

  /// This thread's innermost scope, or null.
  static MappedFileScope *current();

  const MappedFiles &files() const { return files_; }
  void add(std::shared_ptr<MappedFile> file) { files_.push_back(std::move(file)); }
  /// Identifies an array's bytes without reading them, by their range and their file's hash. Empty
  /// unless that hash is known to hold: the file was passed to the constructor of this scope or of
  /// one around it, or `copy_into_memory` has copied it.
  std::optional<Hash128> content_id(const Array &array) const;
  /// Fails if a file of this scope, or of one around it, has changed.
  void expect_unchanged() const;
  /// Like `expect_unchanged`, and also hashes each new file that stays mapped, for later scopes to
  /// compare with.
  void finish() const;

private:
  MappedFiles files_;
  /// How many of `files_` were passed in, and so were checked by their hashes.
  size_t checked_count_;
  MappedFileScope *outer_;
};

/// Runs `action` in a `MappedFileScope`, and returns its result. Throws if one of `files`, or a
/// file that `action` maps, has changed since it was mapped.
template <typename Action>
auto with_mapped_files(MappedFiles files, const Action &action) {
  MappedFileScope scope(std::move(files));
  try {
    auto result = action();
    scope.finish();
    return result;
  } catch (const std::exception &) {
    scope.expect_unchanged(); // A changed file is the likely cause of any other error.
    throw;
  }
}

/// Calls `parse` on a file's bytes, and returns its result. Errors are prefixed with the path.
template <typename Parse>
auto parse_file(const std::filesystem::path &path, const Parse &parse) {
  return in_context(path.string(),
                    [&] { return with_mapped_files({}, [&] { return parse(map_file(path)); }); });
}

} // namespace sartor
