#include "base/draft_file.h"

#include "base/memory.h"
#include "base/message.h"

#include <fcntl.h>
#include <fstream>
#include <random>
#include <unistd.h>

namespace sartor {

namespace fs = std::filesystem;

DraftFile::DraftFile(fs::path path) : path_(std::move(path)) {
  std::error_code error;
  auto status = fs::status(path_, error);
  if (exists(status) && !is_regular_file(status))
    fail(path_.string(), ": expected a file to replace, got a folder or a device");
  std::random_device random;
  draft_ = path_.parent_path() / message(draft_prefix, random(), "-", random());
}

DraftFile::~DraftFile() {
  std::error_code ignored;
  fs::remove(draft_, ignored);
}

void DraftFile::attempt(const std::function<void()> &action) const {
  try {
    action();
  } catch (const std::exception &cause) {
    fail(path_.string(), ": cannot write the file: ", cause.what());
  }
}

DraftFile &DraftFile::create(const std::function<void(const fs::path &)> &fill) {
  attempt([&] { fill(draft_); });
  return *this;
}

DraftFile &DraftFile::write(const std::function<void(std::ostream &)> &fill) {
  return create([&](const fs::path &draft) {
    std::ofstream file(draft, std::ios::binary);
    if (file) fill(file);
    file.close();
    if (!file) fail(std::generic_category().message(errno));
  });
}

DraftFile &DraftFile::write(std::string_view text) {
  return write([&](std::ostream &file) { file << text; });
}

DraftFile &DraftFile::sync() {
  return create([](const fs::path &draft) {
    int descriptor = open(draft.c_str(), O_RDONLY | O_CLOEXEC);
    // A file system that cannot sync gives EINVAL.
    int error = descriptor < 0 || fsync(descriptor) != 0 ? errno : 0;
    if (descriptor >= 0) close(descriptor);
    if (error != 0 && error != EINVAL) fail(std::generic_category().message(error));
  });
}

void DraftFile::commit() {
  attempt([&] {
    std::error_code error;
    fs::rename(draft_, path_, error);
    if (error) fail(error.message());
  });
}

void expect_replaceable(const std::vector<std::filesystem::path> &files,
                        const std::filesystem::path &index, std::string_view mark) {
  std::error_code absent;
  SharedBytes listing =
      std::filesystem::is_regular_file(index, absent) ? map_file(index) : SharedBytes();
  auto holds = [&](std::string_view text) {
    return listing.view.find(text) != std::string_view::npos;
  };
  for (const std::filesystem::path &file : files)
    if (std::filesystem::exists(file, absent) &&
        !(holds(mark) && (file == index || holds(quote(file.filename().string())))))
      fail(file.string(), ": expected no file here but an earlier export's, got another one, which "
                          "is kept: export under another name");
}

std::vector<std::filesystem::path> listed_files(const std::filesystem::path &index,
                                                const std::string &prefix, size_t first,
                                                std::string_view suffix) {
  std::vector<std::filesystem::path> files;
  if (std::error_code absent; !std::filesystem::is_regular_file(index, absent)) return files;
  for (SharedBytes listing = map_file(index);; ++first) {
    std::string name = message(prefix, first, suffix);
    if (listing.view.find(quote(name)) == std::string_view::npos) return files;
    files.push_back(index.parent_path() / name);
  }
}

void make_folder(const fs::path &path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) fail(path.string(), ": cannot make the folder: ", error.message());
}

} // namespace sartor
