// Splits a graph into TOSA regions that a target accepts and ops that stay on the CPU.
#pragma once

#include "npu/tosa/target.h"
#include "sartor/targets.h"

namespace sartor {

/// `prepared` comes from `tosa::prepare`, and `variables` has the initial values of its variables.
/// The variables named in `fixed_state` stay state variables.
Partition partition(const Graph &prepared, const tosa::Target &target, const NamedArrays &variables,
                    const std::vector<std::string> &fixed_state);

/// Inlines each `call_region` as graph ops or, if `delegate` is given, replaces it by a call of
/// that delegate.
void resolve_regions(const Graph &graph, const std::string &delegate = "");

} // namespace sartor
