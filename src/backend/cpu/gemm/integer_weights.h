// Constant 8-bit or 9-bit weights of an integer GEMM, packed so that each int32 lane holds KR
// consecutive weights of one column.
#pragma once

#include "backend/cpu/gemm/packed_weights.h"
#include "passes/quantized/constant_matrix.h"

namespace sartor::codegen::cpu {

/// Chooses the type in which an integer contraction reads its activations; see
/// `QuantizedKernels::data_type`.
DType integer_data_type(const Node &node, const ConstantMatrix &weights, bool may_take_bytes,
                        const Target &target);

/// Packs the weights as an int32 constant of shape [groups, panels, K / KR, NR]. If the
/// micro-kernel `saturates`, the second weight of any pair that could overflow int16 is left out of
/// the panels. Those few weights are multiplied separately, as corrections, so that the sums are
/// exact.
std::unique_ptr<PackedWeights> pack_integer_weights(Kernel &kernel, const Contraction &contraction,
                                                    const Tiling &tiling);

} // namespace sartor::codegen::cpu
