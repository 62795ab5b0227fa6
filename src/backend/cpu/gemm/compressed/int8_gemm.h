// A float32 matmul with quantised weights, on int8 dot products. Each row of the data is rounded to
// int8 in blocks of up to 32 along K, each with its own scale. The weights are stationary: the
// kernel unpacks one block of a panel into registers, and runs all rows past it. Each row sums the
// block in int32, and adds the scaled sums to its float32 totals in the L1 cache. So unpacking is
// paid once, and each further row costs the same.
//
// A row's result depends on no other row, and not on the target. A NaN or an infinity makes its
// whole row NaN. See ../contraction.h for the terms.
#pragma once

#include "backend/cpu/gemm/compressed/format.h"
#include "backend/cpu/gemm/microkernels.h"

namespace sartor::codegen::cpu {

/// Whether the weights are integers of up to 8 bits, or int8 levels, with scales.
bool suits_int8_gemm(const NestedLoad &weights);
/// The layout in which `microkernel`, a table entry with the functions below, reads such weights.
CompressedFormat int8_gemm_format(const NestedLoad &weights, int64_t k, int64_t nr,
                                  const Microkernel &microkernel);

// The functions of the table's entries.

/// All of K is one slice, since the kernel has its own loop over K. Its
/// `panel_rows` count elements of K.
KSlices int8_gemm_slices(const Dim &k);
std::unique_ptr<PackedWeights>
pack_int8_gemm_weights(Kernel &kernel, const Contraction &contraction, const Tiling &tiling);
std::unique_ptr<PackedData> pack_int8_gemm_data(Kernel &kernel, const Contraction &contraction,
                                                const Tiling &tiling, const PackedWeights &weights);

} // namespace sartor::codegen::cpu
