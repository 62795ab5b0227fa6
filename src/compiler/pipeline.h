#pragma once

#include "runtime/exec/executable.h"
#include "sartor/compile.h"

namespace sartor {

struct Pass {
  std::string_view name;
  std::function<void(const Graph &)> run;
};

/// The passes that take a graph to the stitched form that the CPU back end lowers.
std::vector<Pass> cpu_passes(int optimize);
/// Those that `compile` runs with these options, for the first of their CPUs.
std::vector<Pass> passes_of(const CompileOptions &options);

Program compile(const Graph &graph, const CompileOptions &options, const LaunchObserver &observer);

} // namespace sartor
