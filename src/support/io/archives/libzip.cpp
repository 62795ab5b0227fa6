#include "support/io/archives/libzip.h"

#include "support/message.h"

namespace sartor::libzip {

Archive open_archive(zip_source_t *source, int flags, ZipError &error, std::string_view expected) {
  Archive archive(source ? zip_open_from_source(source, flags, &error) : nullptr, zip_discard);
  if (archive) return archive;
  zip_source_free(source);
  fail("expected ", expected, ", got: ", zip_error_strerror(&error));
}

std::vector<zip_stat_t> list_entries(zip_t *archive, uint64_t archive_size) {
  constexpr uint64_t best_deflate_ratio = 1032;
  uint64_t memory = memory_limit();
  uint64_t packed_left = archive_size;
  uint64_t memory_left = memory;
  std::vector<zip_stat_t> entries(zip_get_num_entries(archive, 0));
  for (size_t i = 0; i < entries.size(); ++i) {
    zip_stat_t &entry = entries[i];
    if (zip_stat_index(archive, i, ZIP_FL_ENC_RAW, &entry) != 0) fail(zip_strerror(archive));
    in_context(quote(entry.name), [&] {
      if (entry.comp_method != ZIP_CM_STORE && entry.comp_method != ZIP_CM_DEFLATE)
        fail("expected a stored or deflated entry, got zip's method ", entry.comp_method);
      if (entry.comp_size > packed_left)
        fail("expected entries that fit the file's ", archive_size, " bytes, got more");
      if (entry.size / best_deflate_ratio > entry.comp_size)
        fail("expected a size that ", entry.comp_size, " bytes can unpack to, got ", entry.size);
      if (entry.size > memory_left)
        fail("expected arrays that fit the ", memory, " bytes that the process may use, got more");
    });
    packed_left -= entry.comp_size;
    memory_left -= entry.size;
  }
  return entries;
}

Entry open_entry(zip_t *archive, const zip_stat_t &entry) {
  Entry file(zip_fopen_index(archive, entry.index, 0), zip_fclose);
  if (!file) fail(zip_strerror(archive));
  return file;
}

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

SharedBytes read_rest(const Entry &file, const zip_stat_t &entry, std::string_view start) {
  auto size = static_cast<int64_t>(entry.size);
  // Asking for a byte more reaches the entry's end, where libzip verifies its checksum.
  std::shared_ptr<std::byte> memory = allocate(size + 1);
  auto *bytes = reinterpret_cast<char *>(memory.get());
  auto filled = static_cast<int64_t>(start.copy(bytes, start.size()));
  filled += read_some(file, bytes + filled, size + 1 - filled);
  if (filled != size)
    fail("expected the ", size, " bytes that the archive states, got ",
         filled < size ? "fewer" : "more");
  return {{bytes, entry.size}, memory};
}

} // namespace sartor::libzip
