// Replaces a file only once all of it is written.
#pragma once

#include <filesystem>
#include <functional>
#include <iosfwd>
#include <vector>

namespace sartor {

/// How the names of drafts start. A process that is killed may leave one behind.
constexpr std::string_view draft_prefix = ".sartor-";

/// A file beside `path` that takes its place on `commit`, and is otherwise removed.
class DraftFile {
public:
  explicit DraftFile(std::filesystem::path path);
  DraftFile(const DraftFile &) = delete;
  DraftFile &operator=(const DraftFile &) = delete;
  ~DraftFile();

  /// `fill` makes the file at the path that it is given.
  DraftFile &create(const std::function<void(const std::filesystem::path &)> &fill);
  DraftFile &write(const std::function<void(std::ostream &)> &fill);
  DraftFile &write(std::string_view text);
  /// Waits for the disk, so that a power cut leaves the old file or the new one.
  DraftFile &sync();
  void commit();

private:
  void attempt(const std::function<void()> &action) const;

  std::filesystem::path path_, draft_;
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

void make_folder(const std::filesystem::path &path);

} // namespace sartor
