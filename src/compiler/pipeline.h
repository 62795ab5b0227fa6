#pragma once

#include "runtime/executable.h"
#include "sartor/compile.h"

namespace sartor {

struct Pass {
  std::string_view name;
  std::function<void(const Graph &)> run;
};

/// The passes that take a graph to the stitched form that the CPU back end lowers.
std::vector<Pass> cpu_passes(int optimize);

/// For `options.cpu`, which need not be this machine's. It uses up a graph that `specialize` gave.
Executable build_executable(const Graph &graph, const CompileOptions &options);

Program compile(const Graph &graph, const CompileOptions &options, const LaunchObserver &observer);

} // namespace sartor
