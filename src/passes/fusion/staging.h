// Partitions a graph between the CPU and another device: groups the offloaded nodes into as few
// regions as possible without creating a cycle. A region here is a set of nodes that run together
// on that device.
#pragma once

#include "support/shape/shape.h"

namespace sartor {

struct StagedNode {
  bool is_offloaded;
  /// The indices of the earlier nodes on which this node depends.
  Ints needs;
};

/// Returns each node's stage. Stages run in order: odd stages are offloaded regions, and even
/// stages run on the CPU. `nodes` must be in topological order. A node's stage is never before
/// those that it needs.
Ints assign_stages(const std::vector<StagedNode> &nodes);

} // namespace sartor
