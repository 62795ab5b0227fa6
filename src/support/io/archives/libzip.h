// RAII wrappers for libzip, which throw on errors.
#pragma once

#include "support/platform/memory.h"

#include <vector>
#include <zip.h>

namespace sartor::libzip {

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;
using Entry = std::unique_ptr<zip_file_t, decltype(&zip_fclose)>;

struct ZipError : zip_error_t {
  ZipError() : zip_error_t() { zip_error_init(this); }
  ZipError(const ZipError &) = delete;
  ZipError &operator=(const ZipError &) = delete;
  ~ZipError() { zip_error_fini(this); }
};

/// Takes ownership of `source`. If `source` is null, `error` must say why. `expected` names the
/// kind of file for the error message, such as "a .npz file".
Archive open_archive(zip_source_t *source, int flags, ZipError &error, std::string_view expected);
/// Throws, before anything is unpacked, on the entry sizes of a zip bomb, and on an entry that is
/// neither stored nor deflated. `archive_size` is the file's size in bytes.
std::vector<zip_stat_t> list_entries(zip_t *archive, uint64_t archive_size);
Entry open_entry(zip_t *archive, const zip_stat_t &entry);
/// Returns the number of bytes read, which is less than `count` only at the entry's end.
int64_t read_some(const Entry &file, char *target, int64_t count);
/// Returns the whole entry, given the bytes `start` that have already been read.
SharedBytes read_rest(const Entry &file, const zip_stat_t &entry, std::string_view start);

} // namespace sartor::libzip
