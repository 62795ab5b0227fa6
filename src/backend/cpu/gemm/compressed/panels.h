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
                   const NestedLoad &op, const CompressedFormat &format);

  /// A quantisation block of a panel: the start of its super-block, and its index in that.
  struct Block {
    Pointer start;
    Value index;
  };
  /// What dequantises one vector of a block's columns, as float32: (value - `zero`) * `scale` -
  /// `minimum`. Each is null if the weights have none. `zero` includes `common_zero`.
  struct Factors {
    Value scale, zero, minimum;
  };

  Block block_at(const Pointer &panel, const Value &number) const;
  /// For the panel's columns from `place` on.
  Factors factors_at(const Block &block, const Value &place) const;

  const NestedLoad op;
  const CompressedFormat format;
  /// The part of the zero point that all weights share: a scalar zero point, plus the format's
  /// `bias`.
  double common_zero;

private:
  Value sub_codes_at(const Block &block, const Value &place) const;
};

} // namespace sartor::codegen::cpu
