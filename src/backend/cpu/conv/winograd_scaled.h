// The transformed input patches of a float32 Winograd convolution whose GEMMs take int16. Each
// point of the transform has its own scales and balancing; see gemm/block_scaling.h.
#pragma once

#include "backend/cpu/gemm/block_scaling.h"

namespace sartor::codegen::cpu {

class ScaledPatches {
public:
  ScaledPatches(Kernel &kernel, int64_t channels, int64_t points);

  void reserve(Kernel &kernel, const Dim &patches);
  /// The rows that one point's matrix takes in a packed panel.
  int64_t panel_rows() const { return blocks.count.value() * blocks.panel_rows(); }

  /// Stores one patch. Its points are `step` floats apart, and `balance` is [points, channels].
  void quantize(const Value &patch, const Pointer &floats, int64_t step,
                const Pointer &balance) const;
  /// Multiplies `tile.mr` patches at one point by `operands.weights`, and stores the products in
  /// rows that are `step` apart.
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
