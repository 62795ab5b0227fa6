// Groups the nodes that a target accepts into as few regions as there can be without a cycle.
#pragma once

#include "support/shape/shape.h"

namespace sartor {

struct StagedNode {
  bool is_offloaded;
  /// The earlier nodes that must run first.
  Ints needs;
};

/// A stage for each node. Stages run in order; the odd ones are regions, and the CPU does the rest.
Ints assign_stages(const std::vector<StagedNode> &nodes);

} // namespace sartor
