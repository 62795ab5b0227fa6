// The "facts" of an operator: named integers that a `Condition` may use. docs/targets.md lists
// them.
#pragma once

#include "npu/tosa/operators.h"

namespace sartor::tosa {

/// `op` must have the right number of operands, each of the right rank. If two axes have the same
/// name, the first one supplies the value.
Facts facts_of(const Module &module, const Operator &op);

/// The names that `facts_of` defines for every operator of this kind.
std::vector<std::string> fact_names(const OperatorDef &def);

} // namespace sartor::tosa
