// In-place updates of variables of which a run changes only a part, such as a decoder's KV cache.
#pragma once

#include "backend/common/fusion_group.h"
#include "backend/common/plan/schedule.h"

namespace sartor::codegen::cpu {

/// Finds the regions that may overwrite part of a variable in place.
Updates find_updates(const Graph &graph);

/// The plan step that precedes such a region. It copies the part about to be overwritten to the
/// undo log, so that a failed run can restore it.
plan::PreserveT preserving(const Region &region, BufferTable &buffers, SizeTable &sizes);

} // namespace sartor::codegen::cpu
