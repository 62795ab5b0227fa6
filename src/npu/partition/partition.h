// Splits a graph into TOSA regions that a target accepts and ops that stay on the CPU. A region is
// a TOSA module that a `call_region` op runs; see docs/npu.md.
#pragma once

#include "npu/tosa/target.h"
#include "sartor/targets.h"

namespace sartor {

/// `prepared` comes from `tosa::prepare`, and `variables` has the initial values of its variables.
/// The variables named in `fixed_state` stay state variables.
Partition partition(const Graph &prepared, const tosa::Target &target, const NamedArrays &variables,
                    const std::vector<std::string> &fixed_state);

/// Inlines each `call_region` as graph ops or, if `delegate` is given, replaces it by a call of the
/// delegate of that name: the user's callback that runs regions on an accelerator.
void resolve_regions(const Graph &graph, const std::string &delegate = "");

} // namespace sartor
