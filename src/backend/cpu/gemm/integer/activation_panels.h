// The right operand of an integer matmul that is not a constant matrix, and so is packed in each
// run.
#pragma once

#include "backend/cpu/gemm/packed_weights.h"

namespace sartor::codegen::cpu {

/// The type in which the target multiplies two activations; see
/// `QuantizedKernels::activation_type`.
DType integer_activation_type(const Target &target);

/// Whether the node is an integer matmul whose right operand its kernel packs.
bool packs_integer_activations(const Node &contraction);

/// Reserves scratch for `count` panels, in which each int32 lane holds KR consecutive elements of
/// one column. K may be symbolic, and need not be a multiple of KR. Each 8-bit operand may have a
/// scalar zero point; int16 operands have none. The right operand is no wider than the left.
std::unique_ptr<PackedWeights> reserve_activation_panels(Kernel &kernel,
                                                         const Contraction &contraction,
                                                         const Tiling &tiling, const Dim &count);

} // namespace sartor::codegen::cpu
