// Emits the elementwise primitives, the ops that are left once composite ops are decomposed, for
// every back end.
#pragma once

#include "backend/common/code.h"
#include "backend/common/region.h"

namespace sartor::codegen {

/// Emits a check that reports a run-time error where `is_bad` holds, with `value` in its message.
using FailWhere = std::function<void(const Value &is_bad, const Value &value, RunError)>;

/// Emits the op of `node` on `operands`, which are in the node's order. Integer division and
/// remainder call `fail_where` for a zero divisor. Throws for an op that is not an elementwise
/// primitive.
Value emit_elementwise(const Node &node, const Values &operands, const FailWhere &fail_where);
/// The approximate number of instructions that an elementwise primitive takes.
int elementwise_cost(const Node &node);

/// `x`, a tensor inside `region`, as an immediate if it is a view of a constant with one element.
/// Otherwise a null `Value`.
Value scalar_constant(Code &code, const Region &region, const Tensor &x);

} // namespace sartor::codegen
