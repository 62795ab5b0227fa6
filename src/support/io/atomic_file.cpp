#include "support/io/atomic_file.h"

#include "support/io/input_file.h"
#include "support/io/mapped_file.h"
#include "support/message.h"

#include <ext/stdio_filebuf.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <linux/magic.h>
#include <ostream>
#include <random>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

namespace sartor {

namespace fs = std::filesystem;

namespace {

[[noreturn]] void fail_with_errno() { fail(std::generic_category().message(errno)); }

fs::path folder_of(const fs::path &path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

/// A link such as /proc/self/fd/1 stands for an open file, whatever path it shows.
bool is_descriptor_link(const fs::path &path) {
  struct statfs system{};
  std::error_code absent;
  return fs::is_symlink(path, absent) && statfs(folder_of(path).c_str(), &system) == 0 &&
         system.f_type == PROC_SUPER_MAGIC;
}

/// Unlike `canonical`, it follows a link whose target does not exist yet.
fs::path link_target(fs::path path) {
  constexpr int max_links = 40;
  std::error_code ignored;
  for (int i = 0; i < max_links && fs::is_symlink(path, ignored) && !is_descriptor_link(path); ++i)
    path = path.parent_path() / fs::read_symlink(path, ignored);
  return path;
}

int open_stream(const fs::path &target) {
  // Opening one of our own descriptors again would lose its position, and fails for a socket.
  if (std::error_code ignored; fs::equivalent(folder_of(target), "/proc/self/fd", ignored))
    return fcntl(std::stoi(target.filename()), F_DUPFD_CLOEXEC, 0);
  return open(target.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY);
}

/// Gives `temporary` the access rights of the file at `path`, and never wider ones.
void copy_access(const fs::path &path, const struct stat &old, int temporary) {
  constexpr const char *acl_name = "system.posix_acl_access";
  bool keeps_group = fchown(temporary, old.st_uid, old.st_gid) == 0 ||
                     fchown(temporary, static_cast<uid_t>(-1), old.st_gid) == 0;
  std::string acl(XATTR_SIZE_MAX, '\0');
  ssize_t acl_size = getxattr(path.c_str(), acl_name, acl.data(), acl.size());
  if (acl_size > 0 && keeps_group && fsetxattr(temporary, acl_name, acl.data(), acl_size, 0) == 0)
    return;                          // Setting the ACL sets the mode too.
  fremovexattr(temporary, acl_name); // It may have inherited the folder's default ACL.
  mode_t mode = old.st_mode & ACCESSPERMS;
  // Where the group bits were meant for other users, the group gets no more than everyone had.
  if (!keeps_group || acl_size > 0) mode &= ~S_IRWXG | (mode & S_IRWXO) << 3;
  fchmod(temporary, mode); // Some file systems, such as FAT, have no modes.
}

void sync_descriptor(int descriptor) {
  // A file system that cannot sync gives EINVAL.
  if (fsync(descriptor) != 0 && errno != EINVAL) fail_with_errno();
}

/// Makes the folder's entries durable. A folder that is writable but not readable cannot be synced.
void sync_folder(const fs::path &folder) {
  __gnu_cxx::stdio_filebuf<char> opened(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC),
                                        std::ios::in);
  if (opened.is_open()) sync_descriptor(opened.fd());
}

} // namespace

bool is_stream(const fs::path &path) {
  std::error_code absent;
  fs::file_status status = fs::status(path, absent);
  return is_fifo(status) || is_character_file(status) ||
         (!is_directory(status) && is_descriptor_link(link_target(path)));
}

AtomicFile::AtomicFile(fs::path path, Durability durability)
    : path_(std::move(path)), target_(link_target(path_)), durability_(durability) {
  if (is_stream(path_)) return;
  if (struct stat status{}; stat(path_.c_str(), &status) != 0) {
    // The system's own lookup refuses a loop of links, and a link that it does not trust.
    if (errno != ENOENT) attempt(fail_with_errno);
  } else if (!S_ISREG(status.st_mode)) {
    fail(path_.string(), ": expected a file to replace, got ",
         S_ISDIR(status.st_mode) ? "a folder" : "a block device or a socket");
  }
  std::random_device random;
  temporary_ = target_.parent_path() / message(temporary_prefix, random(), "-", random());
}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::attempt(const std::function<void()> &action) const {
  try {
    action();
  } catch (const std::exception &cause) {
    fail(path_.string(), ": cannot write the file: ", cause.what());
  }
}

AtomicFile &AtomicFile::write(const std::function<void(std::ostream &)> &fill) {
  attempt([&] {
    struct stat old{};
    bool replaces = !temporary_.empty() && stat(target_.c_str(), &old) == 0;
    // A replacement is private until it has the old file's rights. A new file follows the umask.
    int descriptor = temporary_.empty()
                         ? open_stream(target_)
                         : open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                                replaces ? 0600 : 0666);
    if (descriptor < 0) fail_with_errno();
    __gnu_cxx::stdio_filebuf<char> buffer(descriptor, std::ios::out | std::ios::binary);
    std::ostream file(&buffer);
    fill(file);
    if (!file.flush()) fail_with_errno();
    if (replaces) copy_access(target_, old, descriptor);
    if (!temporary_.empty() && durability_ == Durability::synced) sync_descriptor(descriptor);
    if (!buffer.close()) fail_with_errno();
  });
  return *this;
}

AtomicFile &AtomicFile::write(std::string_view text) {
  return write([&](std::ostream &file) { file << text; });
}

void AtomicFile::commit() {
  if (const MappedFileScope *sources = MappedFileScope::current()) sources->expect_unchanged();
  if (temporary_.empty()) return;
  attempt([&] {
    if (rename(temporary_.c_str(), target_.c_str()) != 0) fail_with_errno();
    if (durability_ == Durability::synced) sync_folder(folder_of(target_));
  });
}

void expect_replaceable(const std::vector<std::filesystem::path> &files,
                        const std::filesystem::path &index, std::string_view mark) {
  std::error_code absent;
  SharedBytes listing =
      std::filesystem::is_regular_file(index, absent) ? InputFile(index).read_all() : SharedBytes();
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
  for (SharedBytes listing = InputFile(index).read_all();; ++first) {
    std::string name = message(prefix, first, suffix);
    if (listing.view.find(quote(name)) == std::string_view::npos) return files;
    files.push_back(index.parent_path() / name);
  }
}

void make_folder(const fs::path &path) {
  std::error_code error;
  std::vector<fs::path> missing;
  for (fs::path folder = path; folder.has_relative_path() && !fs::exists(folder, error);
       folder = folder.parent_path())
    missing.push_back(folder);
  // A link may lead to a folder that is yet to be made.
  fs::create_directories(link_target(path), error);
  if (error) fail(path.string(), ": cannot make the folder: ", error.message());
  for (const fs::path &folder : missing)
    in_context(path.string(), [&] { sync_folder(folder_of(link_target(folder))); });
}

} // namespace sartor
