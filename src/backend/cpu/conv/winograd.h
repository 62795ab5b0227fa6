// Winograd convolution, F(2x2, 3x3) and F(4x4, 3x3). The output is cut into square patches
// (Winograd's tiles), and each point of the transform is one GEMM of [patches, channels] by
// [channels, filters]. A filter is the weights of one output channel.
#pragma once

#include "backend/cpu/gemm/register_tile.h"
#include "backend/cpu/kernel.h"

namespace sartor::codegen::cpu {

struct WinogradPlan {
  /// The side of an output patch: 2 or 4.
  int outputs;
  /// Each image has `patch_rows` by `patch_columns` patches, and the batch has `patches`. They are
  /// divided evenly into `blocks` blocks, whose transformed inputs stay in the cache.
  Dim patch_rows, patch_columns, patches, blocks;
  const Microkernel *microkernel;
  /// The register tile of the GEMMs.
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
/// slower, and any constant float filters are safe; see winograd_guards.h. Filters that are not
/// constant are tested in each run instead. With `may_round` and constant filters, the GEMMs may
/// round their float32 operands to int16; see winograd_scaled.h.
std::optional<WinogradPlan> plan_winograd(const Region &region, const Target &target,
                                          bool may_round);
/// The launch before `generate_winograd`, for weights that are not constant. It transforms them
/// into the region's workspace, and tests each panel of NR filters.
void generate_winograd_weights(Kernel &kernel, const WinogradPlan &plan);
/// On floats, a patch that fails its test is convolved directly, and so is a panel that
/// `generate_winograd_weights` found unsafe.
void generate_winograd(Kernel &kernel, const WinogradPlan &plan);

} // namespace sartor::codegen::cpu
