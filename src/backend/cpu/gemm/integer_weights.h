// Constant 8-bit or 9-bit weights of an integer GEMM, packed so that each int32 lane holds KR
// consecutive weights of one column.
#pragma once

#include "backend/cpu/gemm/tiling.h"
#include "passes/quantized/constant_matrix.h"

namespace sartor::codegen::cpu {

/// Chooses the type in which an integer contraction reads its activations; see
/// `QuantizedKernels::data_type`.
DType integer_data_type(const Node &node, const ConstantMatrix &weights, bool may_take_bytes,
                        const Target &target);

/// On a target that `saturates`, pmaddubsw adds each pair of byte products in int16. The second
/// weight of any pair that could overflow is therefore left out of the panels, and `add_left_out`
/// multiplies those few weights separately, so that the sums are exact.
class IntegerWeights {
public:
  IntegerWeights(Kernel &kernel, const Contraction &contraction, const Tiling &tiling);

  /// Adds the packed weights as an int32 constant of shape [groups, panels, K / KR, NR].
  Pointer add_panels();
  /// Adds the buffer that padded taps read: one K slice of the data's zero point.
  Pointer add_padding();

  /// The initial accumulators of one row: minus the data's zero point times each column's sum of
  /// weights.
  Values initial_sums(const Value &panel, int vectors) const;
  /// Accumulates the weights that were left out of one K slice. `rows` holds the address of each
  /// row's data for that slice.
  Values add_left_out(Values sums, const Value &panel, const Value &k_slice,
                      const std::vector<Pointer> &rows) const;

  /// The layout parameters, copied into the callbacks that write the constants later.
  struct Packing {
    MatrixLayout layout;
    int64_t groups, panels, k_slices, slice_length, vectors, lanes, kr, zero_point;
    /// Whether weights that could saturate are left out of the panels.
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
