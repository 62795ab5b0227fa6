// The forms of `compile` that the tools need beyond sartor/compile.h.
#pragma once

#include "compiler/cache/cache.h"
#include "passes/passes.h"
#include "runtime/exec/executable.h"
#include "sartor/compile.h"

namespace sartor {

/// The passes that `compile` runs with these options, for the first of their CPUs.
std::vector<Pass> passes_of(const CompileOptions &options);

/// The MLIR of the kernels that those options give. Changes `graph`, which must come from
/// `specialize`.
std::string kernel_ir_of(const Graph &graph, const CompileOptions &options);

/// `observer` is told of each kernel that the program launches. If `postponed` is set, the
/// caller runs the slow writes to the compile cache, which it receives.
Program compile(const Graph &graph, const CompileOptions &options, const LaunchObserver &observer,
                const std::shared_ptr<PostponedStores> &postponed = nullptr);

} // namespace sartor
