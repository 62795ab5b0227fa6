// Replaces a file only once all of it is written.
#pragma once

#include <filesystem>
#include <functional>
#include <iosfwd>
#include <vector>

namespace sartor {

/// The name prefix of the temporary files of `AtomicFile`. A process that is killed may
/// leave one behind.
constexpr std::string_view temporary_prefix = ".sartor-";

/// Whether `path` is a pipe, a character device, or an open descriptor such as /dev/stdout. Those
/// can be written to, but not replaced.
bool is_stream(const std::filesystem::path &path);

/// A temporary file beside `path` that is renamed over it on `commit`, and is otherwise removed. It
/// gets the permissions of the file that it replaces, and its owner and group where the system
/// allows. If `path` is a symbolic link, the link stays and its target is replaced. A stream (see
/// `is_stream`) is written directly.
class AtomicFile {
public:
  /// `synced` calls fsync, so that a power cut leaves either the old file or the whole new one, and
  /// after `commit` always the new one.
  enum class Durability : uint8_t { synced, unsynced };

  explicit AtomicFile(std::filesystem::path path, Durability durability = Durability::synced);
  AtomicFile(const AtomicFile &) = delete;
  AtomicFile &operator=(const AtomicFile &) = delete;
  ~AtomicFile();

  /// Writes the whole content to the temporary file. Call one of the two overloads, once.
  AtomicFile &write(const std::function<void(std::ostream &)> &fill);
  AtomicFile &write(std::string_view text);
  /// Renames the temporary file over the target. Throws instead if a file of this thread's
  /// `MappedFileScope` has changed, since the temporary file may then hold wrong weights.
  void commit();

private:
  /// Runs `action`, and names the file in any error.
  void attempt(const std::function<void()> &action) const;

  /// `target_` is `path_` with its links followed. `temporary_` is empty for a stream.
  std::filesystem::path path_, target_, temporary_;
  Durability durability_;
};

/// Keeps an export from overwriting the user's own files. Throws if one of `files` exists and is
/// not from an earlier export. `index` is the file in which an export names its other files, in
/// quotes. It and those files count as exported if it contains the text `mark`.
void expect_replaceable(const std::vector<std::filesystem::path> &files,
                        const std::filesystem::path &index, std::string_view mark);

/// The paths beside `index` that are named `prefix` + number + `suffix`, with numbers from `first`
/// up to the first that `index` does not name in quotes. An export uses this to remove the stale
/// files of a larger, earlier export.
std::vector<std::filesystem::path> listed_files(const std::filesystem::path &index,
                                                const std::string &prefix, size_t first,
                                                std::string_view suffix);

/// Creates the folder and any missing parents, and syncs them to disk.
void make_folder(const std::filesystem::path &path);

} // namespace sartor
