// Variables of which a run changes only parts, such as a decoder's cache, change in place.
#pragma once

#include "cpu/buffer_table.h"
#include "cpu/chains.h"

namespace sartor::cpu {

/// For each region that overwrites a part of a variable where it lies: the variable's output.
using Updates = std::unordered_map<const void *, Node>;
Updates find_updates(const Graph &graph, const Chains &chains);

/// The step that goes before such a region.
plan::PreserveT preserving(const Region &region, BufferTable &buffers, SizeTable &sizes);

} // namespace sartor::cpu
