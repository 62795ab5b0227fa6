// 3x3 convolution by Winograd's algorithm. The image is cut into square patches of results, and
// each point of the transform is one matrix product of patches by channels.
#pragma once

#include "backend/cpu/gemm/register_tile.h"
#include "backend/cpu/kernel.h"

namespace sartor::codegen::cpu {

struct WinogradPlan {
  /// The side of a patch.
  int outputs;
  /// Patches are shared evenly among blocks, whose transforms stay in the cache.
  Dim patch_rows, patch_columns, patches, blocks;
  TileShape tile;
  /// Others are transformed in each run, by a launch of their own.
  bool has_constant_weights;
};

bool is_plain_3x3(const Node &product);
/// Whether a convolution of 8-bit codes should take them as int16, for this algorithm.
bool gains_from_integer_winograd(const Node &product, const Target &target);
/// Empty unless the region holds such a convolution, a direct one would be slower, and any constant
/// filters are safe; see winograd_guards.h.
std::optional<WinogradPlan> plan_winograd(const Region &region, const Target &target);
void generate_winograd_weights(Kernel &kernel, const WinogradPlan &plan);
void generate_winograd(Kernel &kernel, const WinogradPlan &plan);

} // namespace sartor::codegen::cpu
