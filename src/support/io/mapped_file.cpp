#include "support/io/mapped_file.h"

#include "support/dtype/lazy_array.h"
#include "support/integer.h"
#include "support/io/digest.h"
#include "support/io/file_stamp.h"
#include "support/io/input_file.h"
#include "support/io/truncation_guard.h"
#include "support/phase_timer.h"
#include "support/platform/fork_safety.h"

#include <cstring>
#include <map>
#include <sys/mman.h>

namespace sartor {
namespace {

/// A smaller file is read, since mapping it would save little memory.
constexpr int64_t min_mapped_bytes = 1 << 20;

thread_local MappedFileScope *innermost_scope = nullptr;

struct Mapping {
  uintptr_t end;
  /// Empty for an unchecked mapping.
  std::weak_ptr<MappedFile> file;
  /// Whether `copy_into_memory` has replaced it by anonymous memory.
  bool is_copied = false;
};

/// The live mappings by their start. Never destroyed, since a mapping may outlive any static.
std::map<uintptr_t, Mapping> &live_mappings() {
  static auto *mappings = new std::map<uintptr_t, Mapping>;
  return *mappings;
}

std::mutex &mappings_mutex() { return brief_mutex(&live_mappings()); }

uintptr_t address_of(const void *pointer) { return reinterpret_cast<uintptr_t>(pointer); }

/// The entry that holds all of these bytes, or null. The caller holds `mappings_mutex`.
const std::pair<const uintptr_t, Mapping> *entry_around(const void *start, int64_t bytes) {
  auto after = live_mappings().upper_bound(address_of(start));
  if (after == live_mappings().begin()) return nullptr;
  return address_of(start) + bytes <= std::prev(after)->second.end ? &*std::prev(after) : nullptr;
}

/// Like `entry_around`, but only while the bytes are still mapped from the file.
const std::pair<const uintptr_t, Mapping> *mapping_around(const void *start, int64_t bytes) {
  const auto *entry = entry_around(start, bytes);
  return entry && !entry->second.is_copied ? entry : nullptr;
}

SharedBytes map_whole(const InputFile &file) {
  if (file.size() == 0) return {};
  auto size = static_cast<size_t>(file.size());
  void *memory = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
  if (memory == MAP_FAILED)
    fail("cannot map ", size, " bytes: ", std::generic_category().message(errno));
  std::shared_ptr<void> owner(memory, [size](void *start) {
    {
      std::scoped_lock lock(mappings_mutex());
      live_mappings().erase(address_of(start));
    }
    munmap(start, size);
  });
  std::scoped_lock lock(mappings_mutex());
  live_mappings()[address_of(memory)] = {address_of(memory) + size, {}};
  return {{static_cast<const char *>(memory), size}, owner};
}

void advise(uintptr_t begin, uintptr_t end, int advice) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  if (begin < end) madvise(reinterpret_cast<void *>(begin), end - begin, advice);
}

/// In steps, so that the mapped pages and their copy are not all in memory at once.
void copy_mapped(const std::byte *source, int64_t bytes, std::byte *target) {
  constexpr int64_t step = 4 * huge_page_bytes;
  for (int64_t done = 0; done < bytes; done += step) {
    std::memcpy(target + done, source + done, std::min(step, bytes - done));
    release_file_pages(source + done, std::min(step, bytes - done));
  }
}

Hash128 content_hash(std::string_view bytes) {
  PhaseTimer timer("hash-files");
  Digest digest;
  digest.add(bytes);
  return digest.hash128();
}

int64_t ctime_of(const struct stat &status) {
  return status.st_ctim.tv_sec * 1'000'000'000 + status.st_ctim.tv_nsec;
}

} // namespace

/// A mapping that can tell whether its file has been written to. Deleting the file, or renaming
/// another over it, leaves the mapping as it is. It holds no descriptor, since a model may have
/// thousands of weight files.
class MappedFile {
public:
  MappedFile(const InputFile &file, const std::filesystem::path &path)
      : bytes_(map_whole(file)), guard_(bytes_.view), path_(std::filesystem::absolute(path)),
        status_(file.status()), checked_ctime_(ctime_of(status_)) {}

  std::string_view view() const { return bytes_.view; }

  /// Whether the mapping can be reused for a newly opened file with this status.
  bool shows(const struct stat &status) const {
    return !has_changed_ && is_same_file(status) && same_size_and_mtime(status, status_) &&
           ctime_of(status) == checked_ctime_;
  }

  /// Timestamps miss some writes, such as those through another mapping or within one clock tick.
  /// So the hash is compared too where they leave doubt, and with `always_hash` unless
  /// `secure_stamp` has ruled such writes out.
  void expect_unchanged(bool always_hash) {
    if (!has_changed_ && !is_copied_ && differs(always_hash)) has_changed_ = true;
    if (has_changed_ || guard_.has_faulted())
      fail("expected ", path_.string(), " as it was when it was loaded, got a file that has ",
           "changed since; load it again");
  }

  /// Hashes the file unless that is done, and releases its pages.
  void remember_content() {
    if (!is_copied_) digest({});
    release_file_pages(view().data(), std::ssize(view()));
  }

  FileDigest digest(const HashesByStamp &known) {
    std::string stamp = stamp_of(status_);
    if (!has_hash_) {
      auto entry = known.find(stamp);
      bool is_secure = entry != known.end() || secure_stamp(path_, status_);
      Hash128 hash = entry != known.end() ? entry->second : content_hash(view());
      if (std::scoped_lock lock(mappings_mutex()); !has_hash_) {
        hash_ = hash;
        has_secure_stamp_ = is_secure;
        has_hash_ = true;
      }
    }
    return {hash_, has_secure_stamp_ ? stamp : ""};
  }

  std::optional<Hash128> hash() const {
    return has_hash_ && !has_changed_ ? std::optional(hash_) : std::nullopt;
  }
  bool is_copied() const { return is_copied_; }

  void copy_into_memory() {
    if (is_copied_) return;
    int64_t size = std::ssize(view());
    expect_available(size);
    void *memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    auto refuse = [&] {
      fail("cannot copy ", path_.string(), ": ", std::generic_category().message(errno));
    };
    if (memory == MAP_FAILED) refuse();
    auto unmap = [size](void *start) { munmap(start, size); };
    std::unique_ptr<void, decltype(unmap)> copy(memory, unmap);
    madvise(memory, size, MADV_HUGEPAGE);
    copy_mapped(bytes_.bytes(), size, static_cast<std::byte *>(memory));
    expect_unchanged(true);

    std::scoped_lock lock(mappings_mutex());
    if (is_copied_) return;
    if (mremap(memory, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, bytes_.bytes()) == MAP_FAILED)
      refuse();
    std::ignore = copy.release();
    live_mappings().at(address_of(bytes_.bytes())).is_copied = true;
    is_copied_ = true;
  }

private:
  bool is_same_file(const struct stat &status) const {
    return status.st_dev == status_.st_dev && status.st_ino == status_.st_ino;
  }

  bool differs(bool always_hash) {
    struct stat now{};
    bool is_at_path = stat(path_.c_str(), &now) == 0 && is_same_file(now);
    if (is_at_path && !same_size_and_mtime(now, status_)) return true;
    bool is_in_doubt = !is_at_path || ctime_of(now) != checked_ctime_;
    bool is_vouched_for = has_hash_ && has_secure_stamp_ && ctime_of(now) == ctime_of(status_);
    if (has_hash_ && ((always_hash && !is_vouched_for) || is_in_doubt) &&
        content_hash(view()) != hash_)
      return true;
    if (is_at_path) checked_ctime_ = ctime_of(now);
    return false;
  }

  SharedBytes bytes_;
  TruncationGuard guard_;
  std::filesystem::path path_;
  struct stat status_;
  std::atomic<int64_t> checked_ctime_;
  /// Written once, before `has_hash_` is set.
  Hash128 hash_{};
  bool has_secure_stamp_ = false;
  std::atomic<bool> has_hash_ = false, has_changed_ = false, is_copied_ = false;
};

namespace {

/// Loading many tensors of one file maps and hashes it once.
std::shared_ptr<MappedFile> shared_mapping(const InputFile &input,
                                           const std::filesystem::path &path) {
  std::vector<std::weak_ptr<MappedFile>> candidates;
  {
    std::scoped_lock lock(mappings_mutex());
    for (const auto &[start, mapping] : live_mappings())
      if (!mapping.is_copied && std::cmp_equal(mapping.end - start, input.size()))
        candidates.push_back(mapping.file);
  }
  for (const auto &candidate : candidates)
    if (auto file = candidate.lock(); file && file->shows(input.status())) return file;
  auto file = std::make_shared<MappedFile>(input, path);
  std::scoped_lock lock(mappings_mutex());
  live_mappings().at(address_of(file->view().data())).file = file;
  return file;
}

/// The checked mapping that holds these bytes, or did before it was copied; or null.
std::shared_ptr<MappedFile> file_around(const void *start, int64_t bytes) {
  std::scoped_lock lock(mappings_mutex());
  const auto *entry = entry_around(start, bytes);
  return entry ? entry->second.file.lock() : nullptr;
}

} // namespace

FileDigest digest_of(const SharedBytes &file, const HashesByStamp &known) {
  std::shared_ptr<MappedFile> mapped = file_around(file.view.data(), std::ssize(file.view));
  return mapped ? mapped->digest(known) : FileDigest{content_hash(file.view)};
}

SharedBytes map_file(const std::filesystem::path &path) {
  InputFile input(path);
  if (!innermost_scope || input.size() < min_mapped_bytes) return input.read_all();
  std::shared_ptr<MappedFile> file = shared_mapping(input, path);
  if (!std::ranges::count(innermost_scope->files(), file)) innermost_scope->add(file);
  return {file->view(), file};
}

SharedBytes map_file_unchecked(const std::filesystem::path &path) {
  SharedBytes file = map_whole(InputFile(path));
  madvise(file.bytes(), file.view.size(), MADV_HUGEPAGE);
  return file;
}

MappedFiles mapped_files_of(std::span<const Array> arrays) {
  std::vector<Array> stored;
  for (const Array &array : arrays) stored = joined(std::move(stored), stored_sources(array));
  MappedFiles files;
  std::scoped_lock lock(mappings_mutex());
  for (const Array &array : stored) {
    const auto *mapping = mapping_around(array.bytes(), array.byte_size());
    // The array keeps the file alive, so this is never its last owner.
    auto file = mapping && array.size() > 0 ? mapping->second.file.lock() : nullptr;
    if (file && !std::ranges::count(files, file)) files.push_back(file);
  }
  return files;
}

void copy_into_memory(const MappedFiles &files) {
  for (const auto &file : files) file->copy_into_memory();
}

Array unmapped(const Array &array) {
  if (recipe_of(array)) return computed(array);
  if (mapped_files_of({&array, 1}).empty()) return array;
  Array copy = Array::empty(array.dtype(), array.shape());
  copy_mapped(array.bytes(), array.byte_size(), copy.bytes());
  return copy;
}

NamedArrays unmapped(const NamedArrays &arrays) {
  std::vector<NamedArrays::Entry> copies;
  for (const auto &[name, array] : arrays) copies.emplace_back(name, unmapped(array));
  return NamedArrays::from(std::move(copies));
}

void release_file_pages(const void *start, int64_t bytes) {
  // A read maps the pages around it too, and so brings back some of what was released before.
  constexpr uintptr_t neighbourhood = huge_page_bytes;
  // The lock excludes `copy_into_memory`, whose anonymous copy MADV_DONTNEED would zero.
  std::scoped_lock lock(mappings_mutex());
  if (const auto *mapping = mapping_around(start, bytes))
    advise(std::max(mapping->first, address_of(start) / neighbourhood * neighbourhood),
           std::min(mapping->second.end, round_up(address_of(start) + bytes, neighbourhood)),
           MADV_DONTNEED);
}

void release_file_pages(const MappedFiles &files) {
  for (const auto &file : files) release_file_pages(file->view().data(), std::ssize(file->view()));
}

void expect_scattered_reads(const void *start, int64_t bytes) {
  constexpr uintptr_t min_stripe = 128 << 10;
  constexpr uintptr_t max_stripes = 1024;
  if (std::scoped_lock lock(mappings_mutex());
      bytes < 4 * huge_page_bytes || !mapping_around(start, bytes))
    return;
  // Linux maps all of a cached huge page on any read, but stops at a change of advice.
  uintptr_t first = address_of(start), stripe = round_up(bytes / max_stripes, min_stripe);
  for (uintptr_t at = round_up(first, stripe); at + stripe <= first + bytes; at += 2 * stripe)
    advise(at, at + stripe, MADV_RANDOM);
}

MappedFileScope::MappedFileScope(MappedFiles files)
    : files_(std::move(files)), checked_count_(files_.size()), outer_(innermost_scope) {
  for (const auto &file : files_)
    file->expect_unchanged(!outer_ || !std::ranges::count(outer_->files_, file));
  innermost_scope = this;
}

MappedFileScope::~MappedFileScope() { innermost_scope = outer_; }

MappedFileScope *MappedFileScope::current() { return innermost_scope; }

std::optional<Hash128> MappedFileScope::content_id(const Array &array) const {
  if (const ArrayRecipe *recipe = recipe_of(array)) {
    std::string text = message(recipe->name, ' ', array.byte_size());
    for (const Array &source : recipe->sources) {
      std::optional<Hash128> known = content_id(source);
      text += message(' ', type_of(source), known ? *known : content_hash(bytes_of(source)));
    }
    return hash128(text);
  }
  std::shared_ptr<MappedFile> file = file_around(array.bytes(), array.byte_size());
  std::optional<Hash128> hash = file ? file->hash() : std::nullopt;
  if (!hash) return std::nullopt;
  if (!file->is_copied() && !std::ranges::count(std::span(files_).first(checked_count_), file))
    return outer_ ? outer_->content_id(array) : std::nullopt;
  uint64_t offset = address_of(array.bytes()) - address_of(file->view().data());
  return hash128(message(*hash, offset, ' ', array.byte_size()));
}

void MappedFileScope::expect_unchanged() const {
  for (const auto &file : files_) file->expect_unchanged(false);
  if (outer_) outer_->expect_unchanged();
}

void MappedFileScope::finish() const {
  for (const auto &file : files_)
    if (file.use_count() > 1) file->remember_content();
  expect_unchanged();
}

} // namespace sartor
