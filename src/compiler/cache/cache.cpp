#include "compiler/cache/cache.h"

#include "compiler/cache/cache_key.h"
#include "runtime/package/package.h"
#include "support/io/atomic_file.h"
#include "support/message.h"
#include "support/phase_timer.h"

#include <charconv>
#include <sys/stat.h>
#include <unistd.h>

namespace sartor {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t default_megabytes = 2048;
// Limits the cost of a store, which lists the whole folder.
constexpr size_t max_entries = 1024;
constexpr size_t key_length = 32;
constexpr std::string_view extension = ".sartor";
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

uint64_t allowed_bytes() {
  std::string_view text = environment("SARTOR_CACHE_MB");
  uint32_t megabytes = default_megabytes;
  auto [end, error] = std::from_chars(text.begin(), text.end(), megabytes);
  if (!text.empty() && (error != std::errc() || end != text.end()))
    fail("SARTOR_CACHE_MB must be a number of megabytes, got ", quote(text));
  return uint64_t{megabytes} << 20;
}

/// No other user may write to the folder, since its entries are code that this process will run.
bool make_private_folder(const fs::path &folder) {
  std::error_code ignored;
  if (fs::create_directories(folder, ignored))
    fs::permissions(folder, fs::perms::owner_all, ignored);
  struct stat status{};
  return stat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
         status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

/// The folder may hold the user's own files too.
bool is_entry(std::string_view name) {
  return name.find_first_not_of("0123456789abcdef") == key_length &&
         name.substr(key_length) == extension;
}

bool is_temporary(std::string_view name) {
  return name.starts_with(temporary_prefix) &&
         name.find_first_not_of("0123456789-", temporary_prefix.size()) == std::string_view::npos;
}

} // namespace

CompileCache::CompileCache(const CompileOptions &options, SharedPool pool)
    : pool_(std::move(pool)) {
  if (!options.cache || compiler_identity().empty()) return;
  std::error_code ignored;
  folder_ =
      fs::absolute(options.cache_folder.empty() ? default_folder() : options.cache_folder, ignored);
  max_bytes_ = allowed_bytes();
}

Executable CompileCache::find_or_build(const Graph &graph, const CompileOptions &options,
                                       const std::function<Executable()> &build) const {
  if (max_bytes_ == 0 || folder_.empty() || !make_private_folder(folder_)) return build();
  std::string key = in_phase("cache-key", [&] { return cache_key(graph, options); });
  if (std::optional<Executable> known = find(key)) return *known;
  Executable fresh = build();
  store(key, options.cpu, fresh);
  return fresh;
}

std::optional<Executable> CompileCache::find(const std::string &key) const {
  PhaseTimer timer("cache-read");
  fs::path path = folder_ / message(key, extension);
  try {
    Package package = read_package(read_container(path, pool_->get()), pool_->get());
    if (package.functions.at(0).name != key) return std::nullopt;
    std::error_code ignored;
    fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
    Executable &executable = package.functions[0].variants.at(0).executables.at(0);
    intern_constants(executable);
    return std::move(executable);
  } catch (const std::exception &) {
    return std::nullopt;
  }
}

void CompileCache::store(const std::string &key, const std::string &cpu,
                         const Executable &executable) const {
  PhaseTimer timer("cache-write");
  try {
    PackageWriter writer({{cpu}, {{key, {}, {{{}, {executable}}}}}, {}});
    if (writer.size() > max_bytes_) return;
    make_room(writer.size());
    // No fsync is needed: the checksum detects a file that a power cut has damaged.
    AtomicFile(folder_ / message(key, extension), AtomicFile::Durability::unsynced)
        .write([&](std::ostream &file) { writer.write(file); })
        .commit();
    make_room(0);                    // Other processes may have written meanwhile.
  } catch (const std::exception &) { // NOLINT(bugprone-empty-catch): a full disk fails no compile.
  }
}

void CompileCache::make_room(uint64_t bytes) const {
  std::multimap<fs::file_time_type, std::pair<fs::path, uint64_t>> entries;
  for (const fs::directory_entry &file : fs::directory_iterator(folder_)) {
    std::error_code gone;
    std::string name = file.path().filename();
    fs::file_time_type used = file.last_write_time(gone);
    uint64_t size = file.file_size(gone);
    if (gone) continue;
    if (is_temporary(name) && used < fs::file_time_type::clock::now() - temporary_lifetime)
      fs::remove(file, gone);
    if (!is_entry(name)) continue;
    entries.emplace(used, std::pair(file.path(), size));
    bytes += size;
  }
  for (; !entries.empty() && (bytes > max_bytes_ || entries.size() > max_entries);
       entries.erase(entries.begin())) {
    const auto &[path, size] = entries.begin()->second;
    std::error_code gone;
    fs::remove(path, gone);
    bytes -= size;
  }
}

} // namespace sartor
