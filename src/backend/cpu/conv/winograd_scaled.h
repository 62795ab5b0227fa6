// The transformed input patches of a float32 Winograd convolution whose GEMMs take int16. A point
// is one element of a transformed patch, such as one of 6 x 6. Each point has its own scales and
// balancing, and its channels are cut into blocks; see gemm/rounded/block_scaling.h.
#pragma once

#include "backend/cpu/gemm/rounded/block_scaling.h"

namespace sartor::codegen::cpu {

class ScaledPatches {
public:
  ScaledPatches(Kernel &kernel, int64_t channels, int64_t points);

  /// Adds scratch for `patches` patches. Call it before `quantize` and `multiply`.
  void reserve(Kernel &kernel, const Dim &patches);
  /// The rows that one point's matrix takes in a packed panel.
  int64_t panel_rows() const { return blocks.count.value() * blocks.panel_rows(); }

  /// Rounds the transformed patch at `floats` to int16, and stores it as number `patch`. Its points
  /// are `step` floats apart, and `balance` is [points, channels].
  void quantize(const Value &patch, const Pointer &floats, int64_t step,
                const Pointer &balance) const;
  /// Multiplies `tile.mr` patches from `first_patch` on, at one point, by `operands.weights`.
  /// Stores the float32 results in `products`, a row for each patch, `step` floats apart.
  void multiply(const TileOperands &operands, const Value &point, const Value &first_patch,
                const TileShape &tile, int unroll, const Pointer &products, int64_t step) const;

  ScaledBlocks blocks;

private:
  Code &code_;
  RowQuantizer quantizer_;
  int lanes_;
  int64_t points_, block_step_, patch_step_, scale_step_;
  /// A patch's values are [points, blocks, block], and its scales [blocks, points].
  Pointer values_, scales_;
};

} // namespace sartor::codegen::cpu
