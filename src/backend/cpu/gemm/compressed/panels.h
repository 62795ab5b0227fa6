// The constant panels of compressed weights, for both kernels that read them: weights.h, which
// multiplies floats, and int8_gemm.h. See format.h for the layout.
#pragma once

#include "backend/cpu/gemm/compressed/format.h"
#include "backend/cpu/gemm/packed_weights.h"

namespace sartor::codegen::cpu {

class CompressedPanels : public PackedWeights {
public:
  /// Adds the weights of `op`, the right operand of the region's root, to the kernel's constants.
  CompressedPanels(Kernel &kernel, const Contraction &contraction, const Tiling &tiling,
                   const ops::DequantizeLoad &op, const CompressedFormat &format);

  /// One vector of a block's scales as float32, from the panel's column `place` on. Null if the
  /// weights have none.
  Value scales_at(const Pointer &block, const Value &place) const;
  /// Likewise for what must be subtracted from the stored values, `common_zero` included.
  Value zeros_at(const Pointer &block, const Value &place) const;

  const ops::DequantizeLoad op;
  const CompressedFormat format;
  /// The part of the zero point that all weights share: a scalar zero point, plus the format's
  /// `bias`.
  double common_zero;
};

} // namespace sartor::codegen::cpu
