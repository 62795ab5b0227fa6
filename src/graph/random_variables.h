#pragma once

#include "graph/node.h"

namespace sartor {

/// By name, the variables whose generator states the random ops of `body` draw from: directly, or
/// through copies, arithmetic, branches and loops. Only the ops that `counts` accepts are looked
/// at.
std::map<std::string, Tensor>
random_variables(const Block &body, const std::function<bool(const Node &)> &counts = nullptr);

} // namespace sartor
