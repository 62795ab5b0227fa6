// Replaces a file only once all of it is written.
#pragma once

#include <filesystem>
#include <functional>
#include <iosfwd>
#include <vector>

namespace sartor {

/// How the names of drafts start. A process that is killed may leave one behind.
constexpr std::string_view draft_prefix = ".sartor-";

/// Whether `path` is a pipe, a character device, or an open descriptor such as /dev/stdout. Those
/// can be written to, but not replaced.
bool is_stream(const std::filesystem::path &path);

/// A file beside `path` that takes its place on `commit`, and is otherwise removed. It gets the
/// permissions of the file that it replaces, and its owner and group where the system allows. If
/// `path` is a symbolic link, the link stays and its target is replaced. A stream is written at
/// once.
class AtomicFile {
public:
  /// `synced` waits for the disk, so that a power cut leaves the old file or the whole new one, and
  /// after `commit` the new one.
  enum class Durability : uint8_t { synced, unsynced };

  explicit AtomicFile(std::filesystem::path path, Durability durability = Durability::synced);
  AtomicFile(const AtomicFile &) = delete;
  AtomicFile &operator=(const AtomicFile &) = delete;
  ~AtomicFile();

  /// Call one of these, once.
  AtomicFile &write(const std::function<void(std::ostream &)> &fill);
  AtomicFile &write(std::string_view text);
  /// Fails if a mapped file that this thread is reading has changed, since the draft may then hold
  /// wrong weights.
  void commit();

private:
  void attempt(const std::function<void()> &action) const;

  /// `target_` is `path_` with its links followed. `draft_` is empty for a stream.
  std::filesystem::path path_, target_, draft_;
  Durability durability_;
};

/// Refuses to go on if one of `files` is there and no export wrote it. An export wrote `index` if
/// that holds `mark`, and the files that such an index names in quotes.
void expect_replaceable(const std::vector<std::filesystem::path> &files,
                        const std::filesystem::path &index, std::string_view mark);

/// The files beside `index`, named `prefix`, a number from `first` on and `suffix`, that it names
/// in quotes. An export that has fewer of them than the last one removes these.
std::vector<std::filesystem::path> listed_files(const std::filesystem::path &index,
                                                const std::string &prefix, size_t first,
                                                std::string_view suffix);

/// Makes it and its parents, if they are missing, and syncs them.
void make_folder(const std::filesystem::path &path);

} // namespace sartor
