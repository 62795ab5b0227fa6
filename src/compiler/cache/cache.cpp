// Both kinds of entry are packages. An executable's has one function, named after its key. A
// program's has the program's functions and variables, but in place of each executable the key of
// its entry (as `plan`) and the program's own key (as `image`).
#include "compiler/cache/cache.h"

#include "support/io/digest.h"
#include "support/message.h"
#include "support/phase_timer.h"

namespace sartor {
namespace {

using EntryKind = CacheEntry::Kind;

/// The function's name in an entry whose `constants` are only a `sample_of_weights`.
std::string code_only_name(const std::string &key) { return message(key, " without weights"); }

/// Packing is deterministic. This confirms cheaply that weights have the order that a plan expects.
std::string sample_of_weights(const Executable &executable) {
  constexpr size_t sample_bytes = 4096;
  Digest digest;
  digest.add_field(executable.constants.view);
  for (const SharedBytes &weight : executable.weights) {
    digest.add_field(to_text(weight.view.size()));
    digest.add_field(weight.view.substr(weight.view.size() / 2, sample_bytes));
  }
  return digest.hex();
}

bool is_slow_to_store(const Executable &executable) {
  constexpr size_t min_bytes = 16 << 20;
  size_t bytes = 0;
  for (const SharedBytes &weight : executable.weights) bytes += weight.view.size();
  return bytes >= min_bytes;
}

Package package_of_one(const std::string &name, const Executable &executable) {
  return {{"any"}, {{name, {}, {{{}, {executable}}}}}, {}};
}

std::vector<Executable *> executables_in(Package &package) {
  std::vector<Executable *> all;
  for (Package::Entry &function : package.functions)
    for (Variant &variant : function.variants)
      for (Executable &executable : variant.executables) all.push_back(&executable);
  return all;
}

} // namespace

CompileCache::CompileCache(const CompileOptions &options, SharedPool pool,
                           std::weak_ptr<PostponedStores> postponed)
    : folder_(options.cache ? CacheFolder(options.cache_folder) : CacheFolder()),
      pool_(std::move(pool)), postponed_(std::move(postponed)) {}

Executable CompileCache::find_or_build(const std::string &key, const Builders &build) const {
  std::optional<Found> known = find_executable(key);
  if (known && known->has_weights) return known->executable;
  std::optional<Executable> fresh;
  if (known)
    if (Executable packed = build.weights();
        sample_of_weights(packed) == known->executable.constants.view)
      fresh = {known->executable.plan, known->executable.image, packed.constants, packed.weights};
  if (!fresh) fresh = build.whole();
  // The weights may fit by now.
  if (auto postponed = postponed_.lock(); postponed && is_slow_to_store(*fresh))
    postponed->emplace_back(
        [cache = *this, key, executable = *fresh] { cache.store_executable(key, executable); });
  else
    store_executable(key, *fresh);
  return *fresh;
}

std::optional<CompileCache::Found> CompileCache::find_executable(const std::string &key) const {
  std::optional<Package> package = read({EntryKind::executable, key});
  if (!package || executables_in(*package).size() != 1) return std::nullopt;
  const std::string &name = package->functions[0].name;
  if (name != key && name != code_only_name(key)) return std::nullopt;
  Executable &executable = *executables_in(*package)[0];
  in_phase("cache-read", [&] { intern_constants(executable); });
  return Found{std::move(executable), name == key};
}

void CompileCache::store_executable(const std::string &key, const Executable &executable) const {
  CacheEntry entry{EntryKind::executable, key};
  if (write(entry, package_of_one(key, executable))) return;
  Executable code{executable.plan, executable.image, copy_bytes(sample_of_weights(executable)), {}};
  write(entry, package_of_one(code_only_name(key), code));
}

std::optional<Package> CompileCache::find_program(const std::string &key) const {
  std::optional<Package> package = read({EntryKind::program, key});
  if (!package || executables_in(*package).empty()) return std::nullopt;
  for (Executable *executable : executables_in(*package)) {
    if (executable->image.view != key) return std::nullopt;
    std::optional<Found> found = find_executable(std::string(executable->plan.view));
    if (!found || !found->has_weights) return std::nullopt;
    *executable = std::move(found->executable);
  }
  return package;
}

void CompileCache::store_program(const std::string &key, Package package,
                                 const std::vector<std::string> &executable_keys) const {
  std::vector<Executable *> executables = executables_in(package);
  if (executables.size() != executable_keys.size()) return;
  for (size_t i = 0; i < executables.size(); ++i)
    *executables[i] = {copy_bytes(executable_keys[i]), copy_bytes(key), {}, {}};
  write({EntryKind::program, key}, std::move(package));
}

std::optional<Package> CompileCache::read(const CacheEntry &entry) const {
  PhaseTimer timer("cache-read");
  try {
    Package package =
        read_package(read_container(folder_.path_of(entry), pool_->get()), pool_->get());
    folder_.mark_used(entry);
    return package;
  } catch (const std::exception &) {
    return std::nullopt;
  }
}

bool CompileCache::write(const CacheEntry &entry, Package package) const {
  PhaseTimer timer("cache-write");
  PackageWriter writer(std::move(package));
  return folder_.write(entry, writer.size(), [&](std::ostream &file) { writer.write(file); });
}

} // namespace sartor
