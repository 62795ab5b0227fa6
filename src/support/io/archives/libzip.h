// libzip, with ownership and errors.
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

/// Takes over `source`, which is null where `error` says why.
Archive open_archive(zip_source_t *source, int flags, ZipError &error, std::string_view expected);
/// Refuses the sizes of a zip bomb, before anything is unpacked.
std::vector<zip_stat_t> list_entries(zip_t *archive, uint64_t archive_size);
Entry open_entry(zip_t *archive, const zip_stat_t &entry);
/// Gives how many bytes there were.
int64_t read_some(const Entry &file, char *target, int64_t count);
/// The whole entry, of which `start` has been read.
SharedBytes read_rest(const Entry &file, const zip_stat_t &entry, std::string_view start);

} // namespace sartor::libzip
