// In-place updates of variables of which a run changes only a part, such as a decoder's KV cache.
#pragma once

#include "backend/common/fusion_group.h"
#include "backend/common/plan/schedule.h"

namespace sartor::codegen::cpu {

/// Finds the stitched regions that `overwrite` part of a variable and may do so in its own memory,
/// because nothing reads the old value afterwards. Finds none in a graph with a loop or a delegate,
/// which may call user code while readers of the variables wait.
Updates find_updates(const Graph &graph);

/// The plan step that must precede such a region. It copies the part about to be overwritten to the
/// runtime's `UndoLog`, so that a failed run can restore it.
plan::PreserveT preserving(const Region &region, BufferTable &buffers, SizeTable &sizes);

} // namespace sartor::codegen::cpu
