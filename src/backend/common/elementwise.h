#pragma once

#include "backend/common/code.h"
#include "backend/common/region.h"

namespace sartor::codegen {

/// Fails the run where `is_bad` holds, naming `value`.
using FailWhere = std::function<void(const Value &is_bad, const Value &value, RunError)>;

/// The code of an elementwise primitive.
Value emit_elementwise(const Node &node, const Values &operands, const FailWhere &fail_where);
/// The rough number of instructions that it takes.
int elementwise_cost(const Node &node);

/// No value unless `x` is a view of a constant with one element.
Value scalar_constant(Code &code, const Region &region, const Tensor &x);

} // namespace sartor::codegen
