#include "compiler/cache/cache_folder.h"

#include "compiler/cache/cache_key.h"
#include "support/io/atomic_file.h"
#include "support/message.h"

#include <charconv>
#include <sys/stat.h>
#include <unistd.h>

namespace sartor {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t default_cache_bytes = uint64_t{2048} << 20;
/// By default the cache grows to hold this many entries of the largest one's size.
constexpr uint64_t default_large_entries = 4;
// Limits the cost of a store, which lists the whole folder.
constexpr size_t max_entries = 1024;
constexpr size_t key_length = 32;
/// By `CacheEntry::Kind`.
constexpr std::array<std::string_view, 3> entry_extensions{".sartor", ".program", ".model"};
// A temporary file of this age is taken to be abandoned by its writer.
constexpr std::chrono::hours temporary_lifetime{1};

std::string_view environment(const char *name) {
  const char *value = std::getenv(name);
  return value ? value : "";
}

fs::path default_folder() {
  if (fs::path own = environment("SARTOR_CACHE_DIR"); !own.empty()) return own;
  if (fs::path all = environment("XDG_CACHE_HOME"); all.is_absolute()) return all / "sartor";
  fs::path home = environment("HOME");
  return home.is_absolute() ? home / ".cache/sartor" : fs::path();
}

std::optional<uint64_t> allowed_bytes() {
  std::string_view text = environment("SARTOR_CACHE_MB");
  if (text.empty()) return std::nullopt;
  uint32_t megabytes = 0;
  auto [end, error] = std::from_chars(text.begin(), text.end(), megabytes);
  if (error != std::errc() || end != text.end())
    fail("SARTOR_CACHE_MB must be a number of megabytes, got ", quote(text));
  return uint64_t{megabytes} << 20;
}

/// The folder may hold the user's own files too.
bool is_entry(std::string_view name) {
  return name.find_first_not_of("0123456789abcdef") == key_length &&
         std::ranges::count(entry_extensions, name.substr(key_length)) > 0;
}

bool is_temporary(std::string_view name) {
  return name.starts_with(temporary_prefix) &&
         name.find_first_not_of("0123456789-", temporary_prefix.size()) == std::string_view::npos;
}

} // namespace

CacheFolder::CacheFolder(const fs::path &path) {
  std::optional<uint64_t> allowed = allowed_bytes();
  is_off_ = allowed == 0 || compiler_identity().empty();
  max_bytes_ = allowed.value_or(0);
  std::error_code ignored;
  path_ = fs::absolute(path.empty() ? default_folder() : path, ignored);
}

bool CacheFolder::is_safe() const {
  struct stat status{};
  return !is_off_ && stat(path_.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
         status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

bool CacheFolder::create() const {
  std::error_code ignored;
  if (!is_off_ && fs::create_directories(path_, ignored))
    fs::permissions(path_, fs::perms::owner_all, ignored);
  return is_safe();
}

fs::path CacheFolder::path_of(const CacheEntry &entry) const {
  return path_ / message(entry.key, entry_extensions[static_cast<size_t>(entry.kind)]);
}

void CacheFolder::mark_used(const CacheEntry &entry) const {
  std::error_code ignored;
  fs::last_write_time(path_of(entry), fs::file_time_type::clock::now(), ignored);
}

bool CacheFolder::write(const CacheEntry &entry, uint64_t bytes,
                        const std::function<void(std::ostream &)> &fill) const {
  try {
    if (!make_room(bytes)) return false;
    // No fsync is needed: a checksum detects a file that a power cut has damaged.
    AtomicFile(path_of(entry), AtomicFile::Durability::unsynced).write(fill).commit();
    mark_used(entry); // The system's own stamp is from a coarser clock.
    make_room(0);     // Other processes may have written meanwhile.
    return true;
  } catch (const std::exception &) {
    return false; // A full disk fails no compile.
  }
}

uint64_t CacheFolder::size_limit(uint64_t largest_entry, uint64_t used) const {
  if (max_bytes_ > 0) return max_bytes_;
  uint64_t wanted = default_large_entries * largest_entry;
  if (wanted <= default_cache_bytes) return default_cache_bytes;
  return std::max(default_cache_bytes, std::min(wanted, (fs::space(path_).available + used) / 2));
}

bool CacheFolder::make_room(uint64_t bytes) const {
  std::multimap<fs::file_time_type, std::pair<fs::path, uint64_t>> entries;
  uint64_t total = 0, largest = bytes;
  for (const fs::directory_entry &file : fs::directory_iterator(path_)) {
    std::error_code gone;
    std::string name = file.path().filename();
    fs::file_time_type used = file.last_write_time(gone);
    uint64_t size = file.file_size(gone);
    if (gone) continue;
    if (is_temporary(name) && used < fs::file_time_type::clock::now() - temporary_lifetime)
      fs::remove(file, gone);
    if (!is_entry(name)) continue;
    entries.emplace(used, std::pair(file.path(), size));
    total += size;
    largest = std::max(largest, size);
  }
  uint64_t limit = size_limit(largest, total);
  if (bytes > limit) return false;
  for (; total + bytes > limit || entries.size() > max_entries; entries.erase(entries.begin())) {
    const auto &[path, size] = entries.begin()->second;
    std::error_code gone;
    fs::remove(path, gone);
    total -= size;
  }
  return true;
}

} // namespace sartor
