#include "support/io/archives/npz.h"

#include "support/integer.h"
#include "support/io/archives/libzip.h"
#include "support/io/file_kind.h"
#include "support/io/npy.h"

#include <cstring>
#include <deque>
#include <ostream>

namespace sartor {
namespace {

using namespace libzip;

constexpr std::string_view suffix = ".npy";

Array read_entry(zip_t *archive, const zip_stat_t &entry, const std::string &name,
                 const ArrayCheck &check) {
  Entry file = open_entry(archive, entry);
  auto size = static_cast<int64_t>(entry.size);
  std::string start(std::min(size, longest_npy_header), '\0');
  start.resize(read_some(file, start.data(), std::ssize(start)));
  NpyHeader header = parse_npy_header(start);
  if (size - header.size != header.data_size)
    fail("expected ", header.data_size, " bytes for ", header.dtype, header.shape, ", got ",
         size - header.size);
  if (check) check(name, Array::view(header.dtype, header.shape, start.data()));

  return view_npy(read_rest(file, entry, start));
}

void copy_source(zip_source_t *source, std::ostream &file) {
  std::string piece(size_t{1} << 20, '\0');
  zip_int64_t count = zip_source_open(source);
  while (count >= 0 && (count = zip_source_read(source, piece.data(), piece.size())) > 0)
    file.write(piece.data(), count);
  if (count < 0) fail(zip_error_strerror(zip_source_error(source)));
}

} // namespace

NamedArrays parse_npz(std::string_view bytes, const ArrayCheck &check,
                      const std::optional<std::string> &only) {
  if (file_kind(bytes) != FileKind::zip) fail("expected a .npz file, got ", describe_file(bytes));
  ZipError error;
  Archive archive = open_archive(zip_source_buffer_create(bytes.data(), bytes.size(), 0, &error),
                                 ZIP_RDONLY, error, "a .npz file");
  std::vector<NamedArrays::Entry> arrays;
  std::vector<zip_stat_t> entries = list_entries(archive.get(), bytes.size());
  for (const zip_stat_t &entry : entries)
    if (!std::string_view(entry.name).ends_with(suffix))
      fail("expected a .npz, which holds only .npy files, got ", describe_file(bytes));
  for (const zip_stat_t &entry : entries) {
    std::string name(entry.name, std::strlen(entry.name) - suffix.size());
    if (only && entries.size() > 1 && name != *only) continue;
    arrays.emplace_back(name, in_context(quote(name), [&] {
                          return read_entry(archive.get(), entry, name, check);
                        }));
  }
  return NamedArrays::from(std::move(arrays));
}

void write_npz(std::ostream &file, const NamedArrays &arrays) {
  if (arrays.size() == 0) fail("expected at least one array, got none");
  constexpr size_t longest_name = UINT16_MAX - suffix.size();
  ZipError error;
  // Have libzip write into memory, since its own file output would bypass `AtomicFile`.
  zip_source_t *memory = zip_source_buffer_create(nullptr, 0, 0, &error);
  Archive archive = open_archive(memory, ZIP_CREATE | ZIP_TRUNCATE, error, "a .npz file");
  zip_source_keep(memory);
  std::unique_ptr<zip_source_t, decltype(&zip_source_free)> written(memory, zip_source_free);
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
  copy_source(memory, file);
}

} // namespace sartor
