// Chooses the layout of the tensors that loops append to.
#pragma once

#include "graph/node.h"

namespace sartor {

/// Where a loop appends to a carried tensor along an inner axis, as a decoder does to its cache,
/// carries that tensor with the axis first. The new part then goes at the end of its memory, and
/// the body reads the whole through a transposed view.
void lay_out_appends(const Graph &graph);

} // namespace sartor
