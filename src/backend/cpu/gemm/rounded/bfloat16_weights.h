// Float32 weights, rounded to bfloat16 for a `WholeTile`. A panel is laid out as [K / run, NR,
// run], where run is `WholeTile::weight_run`, and K is padded with zeros to whole steps.
#pragma once

#include "backend/cpu/gemm/packed_weights.h"

namespace sartor::codegen::cpu {

KSlices bfloat16_slices(const Dim &k);
std::unique_ptr<PackedWeights> pack_bfloat16_weights(Kernel &kernel, const Contraction &contraction,
                                                     const Tiling &tiling);
std::unique_ptr<PackedWeights>
reserve_bfloat16_panel(Kernel &kernel, const Contraction &contraction, const Tiling &tiling);

} // namespace sartor::codegen::cpu
