#include "runtime/package/container.h"

#include "support/integer.h"
#include "support/io/digest.h"
#include "support/io/file_kind.h"
#include "support/io/input_file.h"
#include "support/io/mapped_file.h"

#include <bit>
#include <cstring>

namespace sartor {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr uint64_t format_version = 2;
/// Each block has a hash of its own, so that threads can share the check.
constexpr uint64_t block_bytes = 2 << 20;
constexpr uint64_t checksum_bytes = sizeof(uint64_t);

struct Header {
  std::array<char, 8> signature;
  uint64_t version, file_size, index_offset, index_size;
};

template <typename T>
std::string_view bytes_of(std::span<const T> values) {
  return {reinterpret_cast<const char *>(values.data()), values.size_bytes()};
}

/// Passes bytes on in whole blocks, and hashes each. Linux caches a file in huge pages only where
/// it was written in aligned pieces of that size, and `map_file` needs them to be fast.
class ChecksumWriter {
public:
  explicit ChecksumWriter(const ByteSink &sink) : sink_(sink) {}

  void write(std::string_view bytes) {
    while (!bytes.empty()) {
      std::string_view part = bytes.substr(0, block_bytes - pending_.size());
      bytes.remove_prefix(part.size());
      position_ += part.size();
      if (part.size() == block_bytes) {
        write_block(part);
        continue;
      }
      pending_ += part;
      release_file_pages(part.data(), std::ssize(part));
      if (pending_.size() == block_bytes) write_block(pending_);
    }
  }

  void pad_to(uint64_t offset) { write(std::string(offset - position_, '\0')); }

  void write_checksum() {
    if (!pending_.empty()) write_block(pending_);
    uint64_t checksum = hash64(bytes_of<uint64_t>(hashes_));
    sink_(bytes_of<uint64_t>({&checksum, 1}));
  }

private:
  void write_block(std::string_view block) {
    hashes_.push_back(hash64(block));
    sink_(block);
    release_file_pages(block.data(), std::ssize(block));
    pending_.clear();
  }

  const ByteSink &sink_;
  uint64_t position_ = 0;
  /// The start of a block that is not yet complete.
  std::string pending_;
  std::vector<uint64_t> hashes_;
};

uint64_t checksum_of(std::string_view bytes, ThreadPool &pool) {
  struct Work {
    std::string_view bytes;
    std::vector<uint64_t> hashes;
  } work{bytes, std::vector<uint64_t>(ceil_divide(bytes.size(), block_bytes))};
  auto hash_blocks = [](void *context, int, int64_t first, int64_t end, bool) {
    auto &[all, hashes] = *static_cast<Work *>(context);
    for (int64_t number = first; number < end; ++number) {
      std::string_view block = all.substr(number * block_bytes, block_bytes);
      hashes[number] = hash64(block);
      // Evict hashed blocks of a mapped file, since a run may never read them: other CPUs' code, or
      // most of an embedding table.
      release_file_pages(block.data(), std::ssize(block));
    }
  };
  pool.run(std::ssize(work.hashes), hash_blocks, &work);
  return hash64(bytes_of<uint64_t>(work.hashes));
}

Header checked_header(std::string_view file) {
  if (FileKind kind = file_kind(file); kind != FileKind::package)
    fail("expected a .sartor package, got ", describe_file(file),
         kind == FileKind::unknown || kind == FileKind::saved_graph
             ? "; `sartor compile` makes a package from a model"
             : "");
  Header header{};
  if (file.size() < sizeof(header) + checksum_bytes)
    fail("the package is truncated: expected more than ", sizeof(header), " bytes, got ",
         file.size());
  std::memcpy(&header, file.data(), sizeof(header));
  if (header.version > format_version)
    fail("the package is newer than this release of Sartor, or damaged: expected format version ",
         format_version, " at most, got ", header.version);
  if (header.file_size != file.size())
    fail("the package is ", header.file_size > file.size() ? "truncated" : "damaged", ": expected ",
         header.file_size, " bytes, got ", file.size());
  return header;
}

} // namespace

stored::Section ContainerWriter::add(std::string_view bytes) {
  for (const auto &[offset, other] : sections_)
    if (other.size() == bytes.size() && (other.data() == bytes.data() || other == bytes))
      return {offset, bytes.size()};
  uint64_t offset = round_up(std::max<uint64_t>(end_, sizeof(Header)), cache_line_bytes);
  sections_.emplace_back(offset, bytes);
  end_ = offset + bytes.size();
  return {offset, bytes.size()};
}

uint64_t ContainerWriter::finish(std::string index) {
  index_ = std::move(index);
  add(index_);
  return end_ + checksum_bytes;
}

void ContainerWriter::write(const ByteSink &sink) const {
  Header header{{}, format_version, end_ + checksum_bytes, sections_.back().first, index_.size()};
  std::ranges::copy(package_signature, header.signature.begin());
  ChecksumWriter writer(sink);
  writer.write(bytes_of<Header>({&header, 1}));
  for (const auto &[offset, bytes] : sections_) {
    writer.pad_to(offset);
    writer.write(bytes);
  }
  writer.write_checksum();
}

SharedBytes read_container(const std::filesystem::path &path, ThreadPool &pool) {
  InputFile file(path);
  // For any other kind of file, which may be large, read only enough for `ContainerReader` to name
  // the kind.
  if (SharedBytes start = file.read_start(file_kind_bytes);
      file.size() <= file_kind_bytes || file_kind(start.view) != FileKind::package)
    return start;
  std::shared_ptr<std::byte> memory = allocate_pages(file.size());
  struct Work {
    const InputFile &file;
    std::byte *target;
    std::vector<std::exception_ptr> errors;
  } work{file, memory.get(), std::vector<std::exception_ptr>(pool.threads())};
  auto read_blocks = [](void *context, int thread, int64_t first, int64_t end, bool) {
    auto &[source, target, errors] = *static_cast<Work *>(context);
    int64_t offset = first * huge_page_bytes;
    try {
      source.read(offset, std::min(end * huge_page_bytes, source.size()) - offset, target + offset);
    } catch (const Error &) {
      errors[thread] = std::current_exception();
    }
  };
  pool.run(ceil_divide(file.size(), huge_page_bytes), read_blocks, &work);
  for (const std::exception_ptr &error : work.errors)
    if (error) std::rethrow_exception(error);
  return {{reinterpret_cast<const char *>(memory.get()), static_cast<size_t>(file.size())}, memory};
}

ContainerReader::ContainerReader(SharedBytes file, ThreadPool &pool)
    : file_(std::move(file)), slicer_(file_) {
  Header header = checked_header(file_.view);
  std::string_view covered = file_.view.substr(0, file_.view.size() - checksum_bytes);
  uint64_t stated = 0;
  std::memcpy(&stated, covered.data() + covered.size(), checksum_bytes);
  if (uint64_t actual = checksum_of(covered, pool); actual != stated)
    fail("the package is damaged: expected the checksum ", stated, ", got ", actual);

  std::string_view index = section({header.index_offset, header.index_size}).view;
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t *>(index.data()),
                                 std::min<size_t>(index.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1));
  if (!stored::VerifyIndexBuffer(verifier))
    fail("the package is damaged: expected an index, got other bytes");
  index_ = stored::GetIndex(index.data());
}

SharedBytes ContainerReader::section(const stored::Section &place) const {
  uint64_t size = file_.view.size();
  if (place.offset() > size || place.size() > size - place.offset() ||
      place.offset() % cache_line_bytes != 0)
    fail("the package is damaged: expected an aligned section within ", size, " bytes, got ",
         place.size(), " bytes at ", place.offset());
  return slicer_.slice(place.offset(), place.size());
}

} // namespace sartor
