// The tiles of the micro-kernels that use matrix instructions.
#pragma once

#include "backend/cpu/gemm/microkernels.h"

namespace sartor::codegen::cpu {

/// One tile's work on one K slice.
struct WholeTileOperands {
  /// The type of the packed data.
  DType dtype;
  /// The rows that matter, from 1 to MR. The others may be read and written too.
  Value rows;
  Value steps;
  struct Step {
    /// Laid out as [step / data_run, MR, data_run], and as [step / weight_run, NR, weight_run].
    Pointer data, weights;
  };
  /// Emits the addresses for one iteration of the K loop, and that iteration's prefetches.
  std::function<Step(const Value &number)> step;
  /// The sums to start from, in rows that are `initial_stride` elements apart. Null for zeros.
  Pointer initial;
  Value initial_stride;
  /// Receives the sums, as [MR, NR]. It may equal `initial`.
  Pointer sums;
};

void multiply_bfmmla_tile(const WholeTileOperands &operands);
void multiply_amx_tile(const WholeTileOperands &operands);
/// All of K is one slice.
KSlices amx_byte_slices(const Dim &k);

// At their peaks, BFMMLA is 4 times as fast as float32, and AMX 16 times. The gains are guesses.

/// 6 x 16: 24 accumulators, 3 registers of data, and weights that pass through the rest.
constexpr WholeTile bfmmla_tile{.mr = 6,
                                .vectors = 4,
                                .step = 8,
                                .data_run = 4,
                                .weight_run = 4,
                                .gain = 3,
                                .multiply = multiply_bfmmla_tile};
/// 32 x 32: 4 tile registers of sums, 2 of data and 2 of weights.
constexpr WholeTile amx_bfloat16_tile{.mr = 32,
                                      .vectors = 2,
                                      .step = 32,
                                      .data_run = 32,
                                      .weight_run = 2,
                                      .gain = 8,
                                      .multiply = multiply_amx_tile};
constexpr WholeTile amx_byte_tile{.mr = 32,
                                  .vectors = 2,
                                  .step = 64,
                                  .data_run = 64,
                                  .weight_run = 4,
                                  .multiply = multiply_amx_tile};

} // namespace sartor::codegen::cpu
