// Constant weights of 8 or 9 bits, packed so that each lane holds those of one step of a product.
#pragma once

#include "backend/cpu/gemm/tiling.h"
#include "passes/quantized/constant_matrix.h"

namespace sartor::codegen::cpu {

/// See `QuantizedKernels::data_type`.
DType integer_data_type(const Node &product, const ConstantMatrix &weights, bool may_take_bytes,
                        const Target &target);

/// Where the target `saturates`, the second weight of each pair that could overflow is left out of
/// the panels. Those few are multiplied by steps of their own, so that the sums are exact.
class IntegerWeights {
public:
  IntegerWeights(Kernel &kernel, const Contraction &contraction, const Tiling &tiling);

  /// Adds a constant of int32, as [groups, panels, steps, width].
  Pointer add_panels();
  /// Adds a constant that holds one tap of data that counts as zeros.
  Pointer add_padding();

  /// What the sums of one row start from: less the products with the data's zero point.
  Values initial_sums(const Value &panel, int vectors) const;
  /// Adds what the panel left out of a segment, whose data starts at `rows`.
  Values add_left_out(Values sums, const Value &panel, const Value &segment,
                      const std::vector<Pointer> &rows) const;

  /// All that the writers of its constants need.
  struct Packing {
    MatrixLayout layout;
    int64_t groups, panels, segments, segment_steps, vectors, lanes, pack, zero_point;
    bool splits;
  };

private:
  Kernel &kernel_;
  Tensor source_;
  DType data_type_;
  Packing packing_;
  Pointer initial_sums_, left_out_;
};

} // namespace sartor::codegen::cpu
