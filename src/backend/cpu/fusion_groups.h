#pragma once

#include "backend/common/fusion_group.h"
#include "backend/cpu/kernel.h"

namespace sartor::codegen::cpu {

Chains find_chains(const Graph &graph, const Target &target);

/// Whether a window op works on each channel alone.
bool is_channelwise(const Node &anchor);

void generate_attention(std::span<Kernel> stages);
void generate_band(std::span<Kernel> stages);
void generate_normed_product(Kernel &product, Kernel &norm);

} // namespace sartor::codegen::cpu
