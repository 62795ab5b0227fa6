#pragma once

#include "backend/cpu/isa/target.h"
#include "backend/gpu/target.h"
#include "graph/node.h"
#include "runtime/exec/executable.h"

namespace sartor::codegen::gpu {

struct LoweringOptions {
  /// Whether attention may be one kernel.
  bool fusion_groups;
  bool cpu_fallback;
};

/// Turns a stitched graph into a plan, with code for `host` for what the GPU cannot run. Gives none
/// if a `decode` is among that: the CPU's are of other forms.
std::optional<Executable> lower(const Graph &graph, const Target &target, const cpu::Target &host,
                                const LoweringOptions &options);

} // namespace sartor::codegen::gpu
