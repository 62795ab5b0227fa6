// The compiled code in the on-disk cache. An executable is found by its specialised graph. A
// program is found by its model's files, and refers to the executables of its functions' first
// variants. A cache failure is never an error: the code is compiled again.
#pragma once

#include "compiler/cache/cache_folder.h"
#include "runtime/package/package.h"
#include "sartor/compile.h"

namespace sartor {

/// Stores of executables that their compile left for later. Any thread may run them.
using PostponedStores = std::vector<std::function<void()>>;

class CompileCache {
public:
  /// Throws for a malformed SARTOR_CACHE_MB. `pool` has the threads that read an entry. While
  /// `postponed` lives, it receives the stores of large executables.
  CompileCache(const CompileOptions &options, SharedPool pool,
               std::weak_ptr<PostponedStores> postponed);

  /// The functions below may be called only after its `create` has returned true.
  const CacheFolder &folder() const { return folder_; }

  struct Builders {
    std::function<Executable()> whole;
    /// Gives only the constants and weights, and leaves the graph as it is.
    std::function<Executable()> weights;
  };
  /// `key` comes from `executable_key`. On a miss, builds the executable and tries to store it. If
  /// its weights do not fit the cache, only its code is stored, and each hit packs them again.
  Executable find_or_build(const std::string &key, const Builders &build) const;

  /// `key` comes from `program_key`. Empty unless each executable is there with its weights.
  std::optional<Package> find_program(const std::string &key) const;
  /// `executable_keys` has a key for each of the package's executables, in order.
  void store_program(const std::string &key, Package package,
                     const std::vector<std::string> &executable_keys) const;

private:
  struct Found {
    Executable executable;
    bool has_weights;
  };

  std::optional<Found> find_executable(const std::string &key) const;
  void store_executable(const std::string &key, const Executable &executable) const;
  /// Empty for a missing or damaged entry.
  std::optional<Package> read(const CacheEntry &entry) const;
  bool write(const CacheEntry &entry, Package package) const;

  CacheFolder folder_;
  SharedPool pool_;
  std::weak_ptr<PostponedStores> postponed_;
};

} // namespace sartor
