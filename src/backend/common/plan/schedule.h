// Writes all of a plan but its kernel launches: ports, checks, branches, loops, routines, and the
// copies between devices.
#pragma once

#include "backend/common/plan/buffer_table.h"

namespace sartor::codegen {

/// A plan while it is written.
struct PlanBuilder {
  SharedBytes packed() const;

  plan::PlanT plan;
  SizeTable sizes{plan};
  BufferTable buffers{plan, sizes};
};

using Steps = std::vector<std::unique_ptr<plan::StepT>>;

template <typename Action>
plan::StepT &add_step(Steps &steps, Action action) {
  plan::StepT &step = *steps.emplace_back(std::make_unique<plan::StepT>());
  step.action.Set(std::move(action));
  return step;
}

/// For each region that overwrites a part of a variable where it lies: the variable's output.
using Updates = std::unordered_map<const void *, Node>;

/// Where a region or a routine runs.
struct Placement {
  plan::Device device = plan::Device::Cpu;
  /// Why not on the plan's own device.
  std::string reason = {};
};

/// What the schedule asks of a back end.
struct Launcher {
  /// That of variables, and of what branches and loops pass on.
  plan::Device device;
  std::function<Placement(const Node &)> place;
  /// Adds the launches of a region, or of a routine that is not placed on the CPU.
  std::function<void(const Node &, Steps &)> lower;
  Updates updates = {};
};

void schedule(const Graph &graph, const Launcher &launcher, PlanBuilder &plan_builder);

} // namespace sartor::codegen
