// Variables of which a run changes only parts, such as a decoder's cache, change in place.
#pragma once

#include "backend/common/plan/schedule.h"
#include "backend/cpu/fusion_groups.h"

namespace sartor::codegen::cpu {

Updates find_updates(const Graph &graph, const FusionGroups &fusion_groups);

/// The step that goes before such a region.
plan::PreserveT preserving(const Region &region, BufferTable &buffers, SizeTable &sizes);

} // namespace sartor::codegen::cpu
