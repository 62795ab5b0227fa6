// Writes all of a plan but its kernel launches: ports, checks, branches, loops and routines.
#pragma once

#include "cpu/updates.h"

namespace sartor::cpu {

using Steps = std::vector<std::unique_ptr<plan::StepT>>;

template <typename Action>
plan::StepT &add_step(Steps &steps, Action action) {
  plan::StepT &step = *steps.emplace_back(std::make_unique<plan::StepT>());
  step.action.Set(std::move(action));
  return step;
}

/// Adds the launches of a stitched op.
using StitchedLowering = std::function<void(const Node &, Steps &)>;

void schedule(const Graph &graph, const Updates &updates, plan::PlanT &plan, SizeTable &sizes,
              BufferTable &buffers, const StitchedLowering &lower_stitched);

} // namespace sartor::cpu
