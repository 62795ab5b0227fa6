// The numbers of one operator that rules may name; docs/npu.md lists them.
#pragma once

#include "npu/tosa/operators.h"

namespace sartor::tosa {

/// For an operator with the right number of operands, each of the right rank. Where two axes have
/// one name, the first counts.
Facts facts_of(const Module &module, const Operator &op);

/// The names that `facts_of` gives for any such operator.
std::vector<std::string> fact_names(const OperatorDef &def);

} // namespace sartor::tosa
