#include "sartor/array_files.h"

#include "base/archives/npz.h"
#include "base/archives/safetensors.h"
#include "base/message.h"
#include "base/npy.h"

#include <fstream>
#include <random>

namespace sartor {
namespace {

namespace fs = std::filesystem;

/// Lets `write` fill a file beside `path`, which then takes its place.
template <typename Write>
void write_atomically(const fs::path &path, Write write) {
  std::error_code error;
  auto status = fs::status(path, error);
  if (exists(status) && !is_regular_file(status))
    fail(path.string(), ": expected a file to replace, got a folder or a device");
  fs::path draft = path.parent_path() / message(".sartor-", std::random_device()());
  try {
    write(draft);
    fs::rename(draft, path, error);
    if (error) fail(error.message());
  } catch (const std::exception &cause) {
    fs::remove(draft, error);
    fail(path.string(), ": cannot write the file: ", cause.what());
  }
}

template <typename Write>
void stream_atomically(const fs::path &path, Write write) {
  write_atomically(path, [&](const fs::path &draft) {
    std::ofstream file(draft, std::ios::binary);
    if (file) write(file);
    file.close();
    if (!file) fail(std::generic_category().message(errno));
  });
}

} // namespace

Array load_npy(const fs::path &path) {
  return in_context(path.string(), [&] { return parse_npy(map_file(path).view); });
}

NamedArrays load_npz(const fs::path &path) {
  return in_context(path.string(), [&] { return parse_npz(map_file(path).view); });
}

NamedArrays load_safetensors(const fs::path &path) {
  return in_context(path.string(), [&] { return parse_safetensors(map_file_for_writing(path)); });
}

void save_npy(const fs::path &path, const Array &array) {
  stream_atomically(path, [&](std::ostream &file) { file << format_npy(array); });
}

void save_npz(const fs::path &path, const NamedArrays &arrays) {
  write_atomically(path, [&](const fs::path &draft) { write_npz(draft, arrays); });
}

void save_safetensors(const fs::path &path, const NamedArrays &arrays) {
  stream_atomically(path, [&](std::ostream &file) { write_safetensors(file, arrays); });
}

} // namespace sartor
