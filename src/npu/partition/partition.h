#pragma once

#include "npu/tosa/target.h"
#include "sartor/targets.h"

namespace sartor {

/// For a graph that `tosa::prepare` gave, and the initial values of its variables. Those in
/// `fixed_state` stay state variables.
Partition partition(const Graph &prepared, const tosa::Target &target, const NamedArrays &variables,
                    const std::vector<std::string> &fixed_state);

/// Replaces each `call_region` by the ops that it stands for, or if there is a `delegate`, by a
/// call of that.
void resolve_regions(const Graph &graph, const std::string &delegate = "");

} // namespace sartor
