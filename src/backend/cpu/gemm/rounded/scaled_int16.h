// The micro-kernel table's functions for float32 GEMM in int16; see block_scaling.h. They are a
// `Microkernel::pack` and the members of a `DataPacking`; see microkernels.h.
#pragma once

#include "backend/cpu/gemm/packed_data.h"

namespace sartor::codegen::cpu {

/// Each scaled block is one K slice.
KSlices scaled_int16_slices(const Dim &k);
/// Adds constant weights, balanced and rounded at compile time. They must be a single matrix.
std::unique_ptr<PackedWeights> pack_scaled_weights(Kernel &kernel, const Contraction &contraction,
                                                   const Tiling &tiling);
/// Reserves scratch for one panel of weights that are rounded in each run, without balancing.
std::unique_ptr<PackedWeights> reserve_scaled_panel(Kernel &kernel, const Contraction &contraction,
                                                    const Tiling &tiling);
/// Reserves scratch for one block of rounded rows. `weights` must come from one of the two
/// functions above.
std::unique_ptr<PackedData> pack_scaled_data(Kernel &kernel, const Contraction &contraction,
                                             const Tiling &tiling, const PackedWeights &weights);

} // namespace sartor::codegen::cpu
