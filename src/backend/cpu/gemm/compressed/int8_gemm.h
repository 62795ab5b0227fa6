// A float32 matmul with quantised weights, on int8 dot products. Each row of the data is rounded to
// int8 in blocks of up to 32 along K, each with its own scale. A register tile unpacks the weights
// as it loads them, sums one block in int32, and adds the scaled sums to its float32 totals.
//
// A row's result depends on no other row, and on neither the tile's shape nor the target. A NaN or
// an infinity makes its whole row NaN. See ../contraction.h for the terms.
#pragma once

#include "backend/cpu/gemm/compressed/format.h"
#include "backend/cpu/gemm/microkernels.h"

namespace sartor::codegen::cpu {

/// Whether the weights are integers of 4 or 8 bits with scales.
bool suits_int8_gemm(const ops::DequantizeLoad &weights);
/// The layout in which `microkernel`, a table entry with the functions below, reads such weights.
CompressedFormat int8_gemm_format(const ops::DequantizeLoad &weights, int64_t k, int64_t nr,
                                  const Microkernel &microkernel);

// The functions of the table's entries.

/// All of K is one slice, since both operands are small enough to stream from the L2 cache. Its
/// `panel_rows` count elements of K.
KSlices int8_gemm_slices(const Dim &k);
std::unique_ptr<PackedWeights>
pack_int8_gemm_weights(Kernel &kernel, const Contraction &contraction, const Tiling &tiling);
std::unique_ptr<PackedData> pack_int8_gemm_data(Kernel &kernel, const Contraction &contraction,
                                                const Tiling &tiling, const PackedWeights &weights);

} // namespace sartor::codegen::cpu
