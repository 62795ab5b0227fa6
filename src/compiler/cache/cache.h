// The on-disk compile cache, with one package for each graph and set of options. A cache failure is
// never an error: the code is compiled again.
#pragma once

#include "runtime/exec/executable.h"
#include "sartor/compile.h"

namespace sartor {

class CompileCache {
public:
  /// The cache is disabled if `options` say so, if the compiler has no build ID, or if there is no
  /// folder that only this user can write to. Throws for a malformed SARTOR_CACHE_MB. `pool` has
  /// the threads that read an entry.
  CompileCache(const CompileOptions &options, SharedPool pool);

  /// Returns the cached code for a specialised graph and `options.cpu`. On a miss, calls `build`
  /// and tries to store its result.
  Executable find_or_build(const Graph &graph, const CompileOptions &options,
                           const std::function<Executable()> &build) const;

private:
  std::optional<Executable> find(const std::string &key) const;
  void store(const std::string &key, const std::string &cpu, const Executable &executable) const;
  /// Removes the least recently used entries, until `bytes` more fit the size limit.
  void make_room(uint64_t bytes) const;

  std::filesystem::path folder_;
  uint64_t max_bytes_ = 0;
  SharedPool pool_;
};

} // namespace sartor
