#include "base/archives/npz.h"

#include "base/file_kind.h"
#include "base/integer.h"
#include "base/npy.h"

#include <cstring>
#include <deque>
#include <unistd.h>
#include <zip.h>

namespace sartor {
namespace {

constexpr std::string_view suffix = ".npy";

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;
using Entry = std::unique_ptr<zip_file_t, decltype(&zip_fclose)>;

struct ZipError : zip_error_t {
  ZipError() : zip_error_t() { zip_error_init(this); }
  ZipError(const ZipError &) = delete;
  ZipError &operator=(const ZipError &) = delete;
  ~ZipError() { zip_error_fini(this); }
};

/// Takes over `source`, which is null where `error` says why.
Archive open_archive(zip_source_t *source, int flags, ZipError &error) {
  Archive archive(source ? zip_open_from_source(source, flags, &error) : nullptr, zip_discard);
  if (archive) return archive;
  zip_source_free(source);
  fail("expected a .npz file, got: ", zip_error_strerror(&error));
}

/// Refuses the sizes of a zip bomb, before anything is unpacked.
std::vector<zip_stat_t> list_entries(zip_t *archive, uint64_t archive_size) {
  constexpr uint64_t best_deflate_ratio = 1032;
  uint64_t memory = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  uint64_t packed_left = archive_size;
  uint64_t memory_left = memory;
  std::vector<zip_stat_t> entries(zip_get_num_entries(archive, 0));
  for (size_t i = 0; i < entries.size(); ++i) {
    zip_stat_t &entry = entries[i];
    if (zip_stat_index(archive, i, ZIP_FL_ENC_RAW, &entry) != 0) fail(zip_strerror(archive));
    in_context(quote(entry.name), [&] {
      if (!std::string_view(entry.name).ends_with(suffix))
        fail("expected only .npy files in a .npz, got another file, as a PyTorch checkpoint has");
      if (entry.comp_method != ZIP_CM_STORE && entry.comp_method != ZIP_CM_DEFLATE)
        fail("expected a stored or deflated entry, got zip's method ", entry.comp_method);
      if (entry.comp_size > packed_left)
        fail("expected entries that fit the file's ", archive_size, " bytes, got more");
      if (entry.size / best_deflate_ratio > entry.comp_size)
        fail("expected a size that ", entry.comp_size, " bytes can unpack to, got ", entry.size);
      if (entry.size > memory_left)
        fail("expected arrays that fit this machine's ", memory, " bytes of memory, got more");
    });
    packed_left -= entry.comp_size;
    memory_left -= entry.size;
  }
  return entries;
}

/// Gives how many bytes there were.
int64_t read_some(const Entry &file, char *target, int64_t count) {
  int64_t total = 0;
  while (total < count) {
    zip_int64_t got = zip_fread(file.get(), target + total, count - total);
    if (got < 0) fail(zip_file_strerror(file.get()));
    if (got == 0) break;
    total += got;
  }
  return total;
}

Array read_entry(zip_t *archive, const zip_stat_t &entry, const std::string &name,
                 const ArrayCheck &check) {
  Entry file(zip_fopen_index(archive, entry.index, 0), zip_fclose);
  if (!file) fail(zip_strerror(archive));
  auto size = static_cast<int64_t>(entry.size);
  std::string start(std::min(size, longest_npy_header), '\0');
  start.resize(read_some(file, start.data(), std::ssize(start)));
  NpyHeader header = parse_npy_header(start);
  if (size - header.size != header.data_size)
    fail("expected ", header.data_size, " bytes for ", header.dtype, header.shape, ", got ",
         size - header.size);
  if (check) check(name, Array::view(header.dtype, header.shape, start.data()));

  // Asking for a byte more reaches the entry's end, where libzip verifies its checksum.
  std::shared_ptr<std::byte> memory = allocate(size + 1);
  auto *bytes = reinterpret_cast<char *>(memory.get());
  auto filled = static_cast<int64_t>(start.copy(bytes, start.size()));
  filled += read_some(file, bytes + filled, size + 1 - filled);
  if (filled != size)
    fail("expected the ", size, " bytes that the archive states, got ",
         filled < size ? "fewer" : "more");
  return view_npy({{bytes, entry.size}, memory});
}

} // namespace

NamedArrays parse_npz(std::string_view bytes, const ArrayCheck &check,
                      const std::optional<std::string> &only) {
  if (FileKind kind = file_kind(bytes); kind != FileKind::zip)
    fail("expected a .npz file, got ", describe_kind(kind));
  ZipError error;
  Archive archive = open_archive(zip_source_buffer_create(bytes.data(), bytes.size(), 0, &error),
                                 ZIP_RDONLY, error);
  std::vector<NamedArrays::Entry> arrays;
  std::vector<zip_stat_t> entries = list_entries(archive.get(), bytes.size());
  for (const zip_stat_t &entry : entries) {
    std::string name(entry.name, std::strlen(entry.name) - suffix.size());
    if (only && entries.size() > 1 && name != *only) continue;
    arrays.emplace_back(name, in_context(quote(name), [&] {
                          return read_entry(archive.get(), entry, name, check);
                        }));
  }
  return NamedArrays::from(std::move(arrays));
}

void write_npz(const std::filesystem::path &path, const NamedArrays &arrays) {
  if (arrays.size() == 0) fail("expected at least one array, got none");
  constexpr size_t longest_name = UINT16_MAX - suffix.size();
  ZipError error;
  Archive archive = open_archive(zip_source_file_create(path.c_str(), 0, -1, &error),
                                 ZIP_CREATE | ZIP_TRUNCATE, error);
  std::deque<std::string> files; // libzip reads them when the archive closes.
  for (const auto &[name, array] : arrays) {
    if (name.size() > longest_name || contains(name, '\0'))
      fail("a name must have ", longest_name, " bytes at most and none that is 0, got ",
           quote(name.substr(0, 100)), " of ", name.size());
    const std::string &bytes = files.emplace_back(format_npy(array));
    zip_source_t *source = zip_source_buffer(archive.get(), bytes.data(), bytes.size(), 0);
    zip_int64_t index = zip_file_add(archive.get(), message(name, suffix).c_str(), source, 0);
    if (index < 0) {
      zip_source_free(source);
      fail(zip_strerror(archive.get()));
    }
    zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0);
  }
  if (zip_close(archive.get()) != 0) fail(zip_strerror(archive.get()));
  std::ignore = archive.release();
}

} // namespace sartor
