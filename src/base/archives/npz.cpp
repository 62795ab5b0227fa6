#include "base/archives/npz.h"

#include "base/archives/libzip.h"
#include "base/file_kind.h"
#include "base/integer.h"
#include "base/npy.h"

#include <cstring>
#include <deque>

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

} // namespace

NamedArrays parse_npz(std::string_view bytes, const ArrayCheck &check,
                      const std::optional<std::string> &only) {
  if (FileKind kind = file_kind(bytes); kind != FileKind::zip)
    fail("expected a .npz file, got ", describe_kind(kind));
  ZipError error;
  Archive archive = open_archive(zip_source_buffer_create(bytes.data(), bytes.size(), 0, &error),
                                 ZIP_RDONLY, error, "a .npz file");
  std::vector<NamedArrays::Entry> arrays;
  std::vector<zip_stat_t> entries = list_entries(archive.get(), bytes.size());
  for (const zip_stat_t &entry : entries)
    if (!std::string_view(entry.name).ends_with(suffix))
      fail(quote(entry.name),
           ": expected only .npy files in a .npz, got another file, as a PyTorch checkpoint has");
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
                                 ZIP_CREATE | ZIP_TRUNCATE, error, "a .npz file");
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
