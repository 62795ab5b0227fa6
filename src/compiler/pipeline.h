// The pipeline from a specialised graph to an executable: the shared passes, placement and the
// plan. A region here is a `stitched` op, which becomes one kernel. Placement picks its device, and
// the plan is the list of steps that the runtime follows.
#pragma once

#include "backend/common/backend.h"
#include "runtime/exec/executable.h"

namespace sartor {

/// The back ends that compile one executable.
struct Backends {
  std::shared_ptr<const codegen::Backend> device;
  /// The CPU back end, for regions that `device` cannot run. Null where `device` is the CPU.
  std::shared_ptr<const codegen::Backend> fallback = nullptr;
};

/// The passes that take a specialised graph to the stitched form that `backends` lower.
std::vector<Pass> passes_for(const Backends &backends, int optimize);

/// Changes `graph`, which must come from `specialize`. The targets need not be this machine's.
/// Without `allows_fallback`, a region that the device cannot run is an error. `kernel_ir`, if
/// set, receives the kernels' MLIR. Without `compiles_kernels`, the result has no plan and no
/// image.
Executable build_executable(const Graph &graph, const Backends &backends, int optimize,
                            bool allows_fallback, std::string *kernel_ir = nullptr,
                            bool compiles_kernels = true);

} // namespace sartor
