// Lets a result take over the buffer of a tensor that nothing reads afterwards. A scatter, a slice
// update or an append then costs only what it changes, so a loop of them takes linear time.
#pragma once

#include "backend/common/fusion_group.h"
#include "backend/common/plan/schedule.h"

namespace sartor::codegen::cpu {

/// If the node is a stitched region whose result is the bytes of an operand, with a part of them
/// changed or with more after them, gives that operand. The region can work in its buffer.
Tensor partly_updated_by(const Node &node);

/// Fills in `reuses` and `orders`, and adds to `partial`. `variables` must be complete.
void find_reuses(const Graph &graph, Updates &updates);

} // namespace sartor::codegen::cpu
