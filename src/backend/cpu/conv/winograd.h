// Winograd convolution, F(2x2, 3x3) and F(4x4, 3x3). The output is cut into square patches
// (Winograd's tiles), and each point of the transform is one GEMM of [patches, channels] by
// [channels, filters].
#pragma once

#include "backend/cpu/gemm/register_tile.h"
#include "backend/cpu/kernel.h"

namespace sartor::codegen::cpu {

struct WinogradPlan {
  /// The side of an output patch: 2 or 4.
  int outputs;
  /// Patches are divided evenly into blocks, whose transformed inputs stay in the cache.
  Dim patch_rows, patch_columns, patches, blocks;
  const Microkernel *microkernel;
  TileShape tile;
  /// If false, `generate_winograd_weights` transforms the weights in each run, in a separate
  /// launch.
  bool has_constant_weights;
};

/// Whether the node is a 2-D 3x3 convolution with one group, no stride or dilation, and enough
/// input channels not to be `is_shallow_convolution`.
bool is_plain_3x3(const Node &node);
/// Whether an 8-bit convolution is faster as Winograd on int16 than as a direct one on bytes.
bool gains_from_integer_winograd(const Node &node, const Target &target);
/// Returns a plan only if the region's convolution `is_plain_3x3`, a direct convolution would be
/// slower, and any constant filters are safe; see winograd_guards.h. With `may_round`, the GEMMs
/// of constant filters may take 16 bits.
std::optional<WinogradPlan> plan_winograd(const Region &region, const Target &target,
                                          bool may_round);
void generate_winograd_weights(Kernel &kernel, const WinogradPlan &plan);
void generate_winograd(Kernel &kernel, const WinogradPlan &plan);

} // namespace sartor::codegen::cpu
