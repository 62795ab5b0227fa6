#pragma once

#include "backend/common/plan/launches.h"
#include "backend/cpu/isa/target.h"
#include "graph/node.h"
#include "passes/quantized/quantized.h"
#include "runtime/exec/executable.h"

namespace sartor::codegen::cpu {

QuantizedKernels quantized_kernels(const Target &target, bool winograd);

/// Whether the back end has a generator for this composite, and so wants it whole.
bool has_generator(const Node &composite);

struct LoweringOptions {
  /// Whether regions may share a kernel; see chains.h.
  bool fusion_groups;
  bool winograd;
  bool quantize_activations = false;
};

/// Turns a stitched graph into a plan, code and packed constants.
Executable lower(const Graph &graph, const Target &target, const LoweringOptions &options);

/// For the regions of a plan that another back end leaves to the CPU.
class Lowering {
public:
  virtual ~Lowering() = default;

  virtual void lower_region(const Node &stitched, Steps &steps) = 0;
  /// Compiles them, and packs the plan and all its constants.
  virtual Executable finish() = 0;
};
std::unique_ptr<Lowering> make_lowering(const Target &target, PlanBuilder &plan_builder);

} // namespace sartor::codegen::cpu
