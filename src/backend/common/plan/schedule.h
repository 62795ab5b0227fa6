// Writes everything in a plan (runtime/plan.fbs) except the kernel launches: inputs and outputs,
// checks, branches, loops, runtime ops, and copies between devices. A region here is a `stitched`
// op or a fusion group of them, and a runtime op is one that the runtime implements in C++.
#pragma once

#include "backend/common/plan/buffer_table.h"

namespace sartor::codegen {

/// A plan under construction.
struct PlanBuilder {
  /// Serialises the plan as a FlatBuffer.
  SharedBytes packed() const;
  /// Notes something that the runtime must have; see `features` in plan.fbs.
  void require(std::string_view feature);

  plan::PlanT plan;
  SizeTable sizes{plan};
  BufferTable buffers{plan, sizes};
  /// If set, the back ends append the MLIR of each distinct kernel to it.
  std::string *kernel_ir = nullptr;
  /// False if only the constants are wanted. `Lowering::finish` is then not called.
  bool compiles_kernels = true;
};

using Steps = std::vector<std::unique_ptr<plan::StepT>>;

template <typename Action>
plan::StepT &add_step(Steps &steps, Action action) {
  plan::StepT &step = *steps.emplace_back(std::make_unique<plan::StepT>());
  step.action.Set(std::move(action));
  return step;
}

/// The work that a plan does in place. The keys are the ids of nodes or of tensors.
struct Updates {
  /// The regions whose result's buffer already holds their first operand, so that they write only
  /// what changes.
  std::set<const void *> partial;
  /// For each of those that updates a variable: the variable's output node.
  std::unordered_map<const void *, Node> variables;
  /// For a result of a region, a branch or a loop: the tensor whose buffer it takes over.
  std::unordered_map<const void *, Tensor> reuses;
  /// The nodes of a block that runs in another order than the graph's, by its first node.
  std::unordered_map<const void *, std::vector<Node>> orders;
};

/// The device on which a region or a runtime op runs.
struct Placement {
  plan::Device device = plan::Device::Cpu;
  /// Why the node does not run on the plan's main device, if it falls back.
  std::string reason = {};
};

/// The callbacks and settings through which `schedule` places and lowers nodes.
struct Launcher {
  /// The main device, which holds variables and the results of branches and loops.
  plan::Device device;
  std::function<Placement(const Node &)> place;
  /// Adds the launches of a region, or of a runtime op that is not placed on the CPU.
  std::function<void(const Node &, Steps &)> lower;
  Updates updates = {};
};

/// Fills the plan from a stitched graph. Steps keep the graph's order, except that a plan for a GPU
/// reorders them to switch devices less often.
void schedule(const Graph &graph, const Launcher &launcher, PlanBuilder &plan_builder);

} // namespace sartor::codegen
