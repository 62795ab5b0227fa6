#include "support/io/archives/zipped_files.h"

#include "support/io/archives/libzip.h"
#include "support/io/mapped_file.h"

#include <optional>

namespace sartor {
namespace {

using namespace libzip;

class Reader {
public:
  explicit Reader(SharedBytes bytes)
      : bytes_(std::move(bytes)),
        source_(zip_source_buffer_create(bytes_.view.data(), bytes_.view.size(), 0, &error_)),
        archive_(open_archive(source_, ZIP_RDONLY, error_, "a zip archive")) {}

  std::vector<zip_stat_t> entries() const {
    return list_entries(archive_.get(), bytes_.view.size());
  }

  SharedBytes read(const zip_stat_t &entry) const {
    if (std::optional<std::string_view> place = stored_place(entry)) return {*place, bytes_.owner};
    return read_rest(open_entry(archive_.get(), entry), entry, "");
  }

private:
  /// libzip does not report an entry's offset, so infer it from the source's position after reading
  /// one byte. Comparing the rest confirms the offset, and has libzip verify the checksum.
  std::optional<std::string_view> stored_place(const zip_stat_t &entry) const {
    if (entry.comp_method != ZIP_CM_STORE) return std::nullopt;
    Entry file = open_entry(archive_.get(), entry);
    std::string piece(size_t{1} << 16, '\0');
    int64_t count = read_some(file, piece.data(), 1);
    auto start = static_cast<size_t>(zip_source_tell(source_) - count);
    if (start > bytes_.view.size()) return std::nullopt;
    std::string_view place = bytes_.view.substr(start, entry.size), rest = place;
    for (; count > 0; count = read_some(file, piece.data(), std::ssize(piece))) {
      if (!rest.starts_with(std::string_view(piece).substr(0, count))) return std::nullopt;
      rest.remove_prefix(count);
    }
    release_file_pages(place.data(), std::ssize(place));
    return rest.empty() && place.size() == entry.size ? std::optional(place) : std::nullopt;
  }

  SharedBytes bytes_;
  ZipError error_;
  zip_source_t *source_;
  Archive archive_;
};

} // namespace

ZippedFiles zipped_files(const SharedBytes &bytes) {
  auto reader = std::make_shared<Reader>(bytes);
  ZippedFiles files;
  for (const zip_stat_t &entry : reader->entries())
    files[entry.name] = [reader, entry] { return reader->read(entry); };
  return files;
}

} // namespace sartor
