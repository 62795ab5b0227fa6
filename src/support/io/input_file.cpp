#include "support/io/input_file.h"

#include "support/message.h"

#include <fcntl.h>
#include <unistd.h>

namespace sartor {

InputFile::InputFile(const std::filesystem::path &path)
    // Without O_NONBLOCK, opening a FIFO would wait for a writer.
    : descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  int error = descriptor_ < 0 || fstat(descriptor_, &status_) != 0 ? errno : 0;
  if (error == 0 && S_ISREG(status_.st_mode)) return;
  if (descriptor_ >= 0) close(descriptor_);
  if (error != 0) fail("expected a readable file, got: ", std::generic_category().message(error));
  fail("expected a file, got ", S_ISDIR(status_.st_mode) ? "a folder" : "a device or a pipe");
}

InputFile::~InputFile() { close(descriptor_); }

void InputFile::read(int64_t offset, int64_t count, std::byte *target) const {
  for (int64_t done = 0; done < count;) {
    ssize_t got = pread(descriptor_, target + done, count - done, offset + done);
    if (got == 0) fail("the file shrank while it was read: expected ", size(), " bytes, got fewer");
    if (got < 0 && errno != EINTR)
      fail("expected a readable file, got: ", std::generic_category().message(errno));
    done += std::max<ssize_t>(got, 0);
  }
}

SharedBytes InputFile::read_start(int64_t max_bytes) const {
  int64_t count = std::min(size(), max_bytes);
  std::shared_ptr<std::byte> memory =
      count < huge_page_bytes ? allocate(count) : allocate_pages(count);
  read(0, count, memory.get());
  return {{reinterpret_cast<const char *>(memory.get()), static_cast<size_t>(count)}, memory};
}

SharedBytes InputFile::read_all() const {
  SharedBytes bytes = read_start(size());
  if (struct stat now{}; fstat(descriptor_, &now) == 0 && !same_size_and_mtime(now, status_))
    fail("expected a file that stays as it is while it is read, got one that is being written");
  return bytes;
}

bool same_size_and_mtime(const struct stat &a, const struct stat &b) {
  return a.st_size == b.st_size && a.st_mtim.tv_sec == b.st_mtim.tv_sec &&
         a.st_mtim.tv_nsec == b.st_mtim.tv_nsec;
}

} // namespace sartor
