// Fusion groups: sequences of stitched regions that run as one CPU kernel. Each region is a stage.
// See backend/common/fusion_group.h for the kinds of group.
#pragma once

#include "backend/common/fusion_group.h"
#include "backend/cpu/kernel.h"

namespace sartor::codegen::cpu {

/// Builds a `fusion_group` op for each attention, depth-first convolution fusion, set of matmuls
/// that share their left operand, and matmul followed by layer norm.
void form_fusion_groups(const Graph &graph, const Target &target);

/// Whether the op is a depthwise convolution or a pool, and so treats each channel separately.
bool is_depthwise(const Node &fusion_root);

/// These generate a group's one kernel. They take a `Kernel` for each stage, in order, and all of
/// those share one `Code` and one `KernelParts`.
void generate_staged_attention(std::span<Kernel> stages);
void generate_depth_first(std::span<Kernel> stages);
void generate_normed_matmul(Kernel &matmul, Kernel &norm);

} // namespace sartor::codegen::cpu
