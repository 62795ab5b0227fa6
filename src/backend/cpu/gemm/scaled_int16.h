// The micro-kernel table's functions for float32 GEMM in int16; see block_scaling.h.
#pragma once

#include "backend/cpu/gemm/packed_data.h"

namespace sartor::codegen::cpu {

KSlices scaled_int16_slices(const Dim &k);
std::unique_ptr<PackedWeights> pack_scaled_weights(Kernel &kernel, const Contraction &contraction,
                                                   const Tiling &tiling);
std::unique_ptr<PackedWeights> reserve_scaled_panel(Kernel &kernel, const Contraction &contraction,
                                                    const Tiling &tiling);
std::unique_ptr<PackedData> pack_scaled_data(Kernel &kernel, const Contraction &contraction,
                                             const Tiling &tiling, const PackedWeights &weights);

} // namespace sartor::codegen::cpu
