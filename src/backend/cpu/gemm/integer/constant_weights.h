// Constant weights of an integer GEMM, stored as int8, or as int16 if they need 9 bits. They are
// packed so that each int32 lane holds KR consecutive weights of one column: 4 bytes or 2 int16.
// See contraction.h for the terms.
#pragma once

#include "backend/cpu/gemm/packed_weights.h"
#include "passes/quantized/constant_matrix.h"

namespace sartor::codegen::cpu {

/// Chooses the type in which an integer contraction reads its activations: `Target::bytes` (only if
/// `may_take_bytes`), int16, float32 where that is exact and suits a short K, or int32 if no kernel
/// fits. See `QuantizedKernels::data_type`.
DType integer_data_type(const Node &node, const ConstantMatrix &weights, bool may_take_bytes,
                        const Target &target);

/// The constant zero point of the data of the region's contraction, whose weights are constant.
int64_t data_zero_point(const Region &region);

/// For a depthwise convolution: packs the weights in rows of `row_step` int32 lanes, each of which
/// holds one weight and a zero as a pair of int16.
Pointer pack_widened_weights(Kernel &kernel, const Weights &weights, int64_t row_step);

/// Packs the weights as an int32 constant of shape [groups, panels, K / KR, NR]. If the
/// micro-kernel `saturates`, the second weight of any pair that could overflow int16 is left out of
/// the panels. Those few weights are multiplied separately, as corrections, so that the sums are
/// exact.
std::unique_ptr<PackedWeights> pack_integer_weights(Kernel &kernel, const Contraction &contraction,
                                                    const Tiling &tiling);

} // namespace sartor::codegen::cpu
