// Emits the elementwise primitives, for every back end.
#pragma once

#include "backend/common/code.h"
#include "backend/common/region.h"

namespace sartor::codegen {

/// Emits a check that reports a run-time error where `is_bad` holds, with `value` in its message.
using FailWhere = std::function<void(const Value &is_bad, const Value &value, RunError)>;

/// Emits the code of an elementwise primitive.
Value emit_elementwise(const Node &node, const Values &operands, const FailWhere &fail_where);
/// The approximate number of instructions that an elementwise primitive takes.
int elementwise_cost(const Node &node);

/// `x` as an immediate, if it is a view of a constant with one element. Otherwise a null `Value`.
Value scalar_constant(Code &code, const Region &region, const Tensor &x);

} // namespace sartor::codegen
