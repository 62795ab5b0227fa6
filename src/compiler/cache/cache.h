// Compiled code on disk, one package for each graph and set of options. Any trouble with the cache
// only means that the code is compiled again.
#pragma once

#include "runtime/exec/executable.h"
#include "sartor/compile.h"

namespace sartor {

class CompileCache {
public:
  /// Off where `options` say so, or where there is no folder that only this user can write to.
  CompileCache(const CompileOptions &options, SharedPool pool);

  /// The code for a graph that `specialize` gave and for `options.cpu`, or else what `build` gives.
  Executable find_or_build(const Graph &graph, const CompileOptions &options,
                           const std::function<Executable()> &build) const;

private:
  std::optional<Executable> find(const std::string &key) const;
  void store(const std::string &key, const std::string &cpu, const Executable &executable) const;
  void make_room(uint64_t bytes) const;

  std::filesystem::path folder_;
  uint64_t max_bytes_ = 0;
  SharedPool pool_;
};

} // namespace sartor
