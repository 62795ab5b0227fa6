// Finds the variables that hold the states of random generators.
#pragma once

#include "graph/node.h"

namespace sartor {

/// The variables, by name, whose generator states the random ops of `body` draw from: directly, or
/// through copies, arithmetic, branches and loops. If `counts` is set, only the ops that it accepts
/// are considered.
std::map<std::string, Tensor>
random_variables(const Block &body, const std::function<bool(const Node &)> &counts = nullptr);

} // namespace sartor
