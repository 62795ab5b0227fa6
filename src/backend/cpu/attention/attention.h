// The kernels for `attention_core`, the internal op for scaled dot-product attention.
#pragma once

#include "backend/cpu/kernel.h"

namespace sartor::codegen::cpu {

/// Whether the node is an `attention_core` that the kernels take: float32, with static head sizes.
bool has_attention_kernel(const Node &node);

/// Whether the stitched region is an attention whose keys are stored as float16 or int8.
bool attends_to_narrow_keys(const Node &stitched);

using Generator = void (*)(Kernel &);
/// The generators of the region's launches, in order. Where the algorithm depends on a symbolic
/// size, each has its launches, and those of the other get no work items. The algorithms are tiled
/// attention, and for few queries, split keys; see problem.h.
std::vector<Generator> attention_generators(const Region &region, const Target &target);

} // namespace sartor::codegen::cpu
