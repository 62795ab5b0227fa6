#pragma once

#include "backend/common/fusion_group.h"
#include "backend/cpu/kernel.h"

namespace sartor::codegen::cpu {

FusionGroups find_fusion_groups(const Graph &graph, const Target &target);

/// Whether a window op works on each channel alone.
bool is_depthwise(const Node &fusion_root);

void generate_attention(std::span<Kernel> stages);
void generate_depth_first(std::span<Kernel> stages);
void generate_normed_matmul(Kernel &product, Kernel &norm);

} // namespace sartor::codegen::cpu
