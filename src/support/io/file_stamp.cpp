#include "support/io/file_stamp.h"

#include "support/io/input_file.h"
#include "support/message.h"

#include <chrono>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

namespace sartor {
namespace {

/// These keep a change time that no program can set, and move it on a write through a mapping too.
/// Not so tmpfs, nor network and FUSE file systems, nor images whose builder chose the times.
constexpr std::array<uint32_t, 5> stamping_file_systems{
    EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC};

/// A second write within one clock tick leaves the times as they are. A long `write` call sets them
/// only at its start, so the wait grows with the size.
bool has_aged(const struct stat &status) {
  constexpr double min_seconds = 1, slowest_bytes_per_second = 16 << 20;
  using Seconds = std::chrono::duration<double>;
  Seconds age = std::chrono::system_clock::now().time_since_epoch() -
                std::chrono::seconds(status.st_ctim.tv_sec) -
                std::chrono::nanoseconds(status.st_ctim.tv_nsec);
  return age.count() > min_seconds + static_cast<double>(status.st_size) / slowest_bytes_per_second;
}

/// A write through a mapping moves the times only if its page is clean.
bool clean_dirty_pages(int descriptor, uint32_t file_system) {
  // An overlay passes only a full sync on to the real file.
  if (file_system == OVERLAYFS_SUPER_MAGIC) return fdatasync(descriptor) == 0;
  return sync_file_range(descriptor, 0, 0,
                         SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE |
                             SYNC_FILE_RANGE_WAIT_AFTER) == 0;
}

} // namespace

std::string stamp_of(const struct stat &status) {
  return message(status.st_dev, ' ', status.st_ino, ' ', status.st_size, ' ', status.st_mtim.tv_sec,
                 ' ', status.st_mtim.tv_nsec, ' ', status.st_ctim.tv_sec, ' ',
                 status.st_ctim.tv_nsec);
}

bool secure_stamp(const std::filesystem::path &path, const struct stat &status) {
  // Whole seconds come from a coarse clock, or from an image under an overlay.
  if (status.st_ctim.tv_nsec == 0 || !has_aged(status)) return false;
  try {
    InputFile file(path);
    struct statfs system{};
    if (stamp_of(file.status()) != stamp_of(status) || fstatfs(file.descriptor(), &system) != 0)
      return false;
    auto type = static_cast<uint32_t>(system.f_type);
    return std::ranges::count(stamping_file_systems, type) > 0 &&
           clean_dirty_pages(file.descriptor(), type);
  } catch (const Error &) {
    return false;
  }
}

} // namespace sartor
