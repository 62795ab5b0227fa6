// In-place updates of variables of which a run changes only a part, such as a decoder's KV cache.
#pragma once

#include "backend/common/fusion_group.h"
#include "backend/common/plan/schedule.h"

namespace sartor::codegen::cpu {

/// Finds the stitched regions that overwrite or scatter into part of a variable and may do so in
/// its own memory, because nothing reads the old value afterwards. Finds none in a graph with a
/// loop or a delegate, which may call user code while readers of the variables wait. It adds what
/// `find_reuses` finds for other tensors.
Updates find_updates(const Graph &graph);

/// Adds the step that must precede a region of `Updates::partial`, if it needs one. An append
/// extends its buffer. An update of a variable copies the part about to be overwritten to the
/// runtime's `UndoLog`, so that a failed run can restore it.
void prepare_update(const Region &region, const Updates &updates, PlanBuilder &builder,
                    Steps &steps);

} // namespace sartor::codegen::cpu
