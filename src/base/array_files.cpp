#include "sartor/array_files.h"

#include "base/memory.h"
#include "base/message.h"
#include "base/npy.h"

#include <array>
#include <deque>
#include <fstream>
#include <random>
#include <zip.h>

namespace sartor {
namespace {

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

Archive open_archive(const std::filesystem::path &path, int flags) {
  int code = 0;
  Archive archive(zip_open(path.c_str(), flags, &code), zip_discard);
  if (archive) return archive;
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  std::string reason = zip_error_strerror(&error);
  zip_error_fini(&error);
  fail("expected a .npz file, got: ", reason);
}

std::string read_entry(zip_t *archive, zip_uint64_t index) {
  std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(zip_fopen_index(archive, index, 0),
                                                          zip_fclose);
  if (!file) fail(zip_strerror(archive));
  // The size that the archive states is not trusted with an allocation.
  std::string bytes;
  std::array<char, 65536> block{};
  while (zip_int64_t count = zip_fread(file.get(), block.data(), block.size())) {
    if (count < 0) fail(zip_file_strerror(file.get()));
    bytes.append(block.data(), count);
  }
  return bytes;
}

/// Lets `write` fill a file beside `path`, which then takes its place.
template <typename Write>
void write_atomically(const std::filesystem::path &path, Write write) {
  std::error_code error;
  auto status = std::filesystem::status(path, error);
  if (exists(status) && !is_regular_file(status))
    fail(path.string(), ": expected a file to replace, got a folder or a device");
  std::filesystem::path draft = path.parent_path() / message(".sartor-", std::random_device()());
  try {
    write(draft);
    std::filesystem::rename(draft, path, error);
    if (error) fail(error.message());
  } catch (const Error &cause) {
    std::filesystem::remove(draft, error);
    fail(path.string(), ": cannot write the file: ", cause.what());
  }
}

} // namespace

Array load_npy(const std::filesystem::path &path) {
  return in_context(path.string(), [&] { return parse_npy(map_file(path).view); });
}

NamedArrays load_npz(const std::filesystem::path &path) {
  return in_context(path.string(), [&] {
    Archive archive = open_archive(path, ZIP_RDONLY);
    NamedArrays arrays;
    for (zip_int64_t i = 0; i < zip_get_num_entries(archive.get(), 0); ++i) {
      const char *entry = zip_get_name(archive.get(), i, 0);
      if (!entry) fail(zip_strerror(archive.get()));
      std::string name = entry;
      if (name.ends_with(".npy")) name.resize(name.size() - 4);
      arrays.set(name,
                 in_context(quote(name), [&] { return parse_npy(read_entry(archive.get(), i)); }));
    }
    return arrays;
  });
}

void save_npy(const std::filesystem::path &path, const Array &array) {
  write_atomically(path, [&](const std::filesystem::path &draft) {
    std::ofstream file(draft, std::ios::binary);
    file << format_npy(array);
    file.close();
    if (!file) fail(std::generic_category().message(errno));
  });
}

void save_npz(const std::filesystem::path &path, const NamedArrays &arrays) {
  if (arrays.size() == 0) fail(path.string(), ": expected at least one array to write, got none");
  write_atomically(path, [&](const std::filesystem::path &draft) {
    Archive archive = open_archive(draft, ZIP_CREATE | ZIP_TRUNCATE);
    std::deque<std::string> files; // libzip reads them when the archive closes.
    for (const auto &[name, array] : arrays) {
      const std::string &bytes = files.emplace_back(format_npy(array));
      zip_source_t *source = zip_source_buffer(archive.get(), bytes.data(), bytes.size(), 0);
      zip_int64_t index = zip_file_add(archive.get(), (name + ".npy").c_str(), source, 0);
      if (index < 0) {
        zip_source_free(source);
        fail(zip_strerror(archive.get()));
      }
      zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0);
    }
    if (zip_close(archive.get()) != 0) fail(zip_strerror(archive.get()));
    std::ignore = archive.release();
  });
}

} // namespace sartor
