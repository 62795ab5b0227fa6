// Matmul and convolution as one batch-reduce GEMM: convolution is an implicit GEMM that also sums
// over the filter's taps. `data` is the left operand (M x K), and `weights` the right (K x N).
//
// The terms of this folder. `weights` need not be constant. A tap is one spatial position of a
// filter. The register tile is MR rows by NR columns of sums. A panel is NR columns of the weights,
// packed contiguously. A k index is one iteration of the K loop, and covers KR consecutive elements
// of K, as many as one lane holds: 1 float, 2 int16 or 4 bytes. A K slice is a run of k indices,
// usually within one tap, and a KC block is the slices whose weights are cached together. A work
// item is the unit that threads share.
#pragma once

#include "backend/cpu/gemm/microkernels.h"
#include "backend/cpu/gemm/weights.h"
#include "passes/layout/windows.h"

namespace sartor::codegen::cpu {

/// One spatial axis of a convolution's filter.
struct TapAxis {
  WindowAxis window;
  /// The corresponding axis of the result.
  int64_t axis;
  /// The distance in the data between consecutive taps, in elements.
  Dim step;
};

/// result[batch, row, group, column] is the sum over taps and k of
/// data[batch, row, group, tap, k] * weights[batch or group, tap, k, column].
/// The result's axes are the batch axes, then the row axes, and last the columns of all groups.
struct Contraction {
  /// The result's shape, whose first `batch_rank` axes are the batch.
  Shape shape;
  int64_t batch_rank;
  /// The address of each row's first tap, indexed by `shape`. Its stride on the last axis is 0.
  Access data;
  /// K for one tap, in k indices, or in elements if the micro-kernel has a `packing`.
  Dim k;
  /// The distance in the data between consecutive k indices, in elements.
  Dim k_stride;
  /// Empty for a matmul.
  std::vector<TapAxis> taps;
  /// A convolution's groups take the place of the batch axes in `weights`.
  int64_t groups;
  Weights weights;
  /// The accumulators' type.
  DType sum_type;
  const Microkernel *microkernel = nullptr;
  /// Whether the data's producer has packed it already; see rounded/rounded_tensors.h.
  bool is_data_rounded = false;

  /// K summed over all taps, in k indices.
  Dim total_k() const { return weights.k() / microkernel->kr; }
  Ints row_axes() const { return axis_range(batch_rank, std::ssize(shape) - 1); }
};

/// Describes the matmul or convolution of the kernel's region, and selects its micro-kernel. With
/// `rows_on_one_axis`, the rows are the second-to-last axis alone, and all earlier axes count as
/// the batch.
Contraction contraction_of(Kernel &kernel, bool rows_on_one_axis = false);

/// Generates one kernel that computes the contraction of every stage. The contractions must be
/// independent and have the same shape.
void generate_contractions(std::span<Kernel> stages);

using RowRange = std::function<void(const Value &first, const Value &end)>;
/// For a matmul with constant weights. Each work item computes all columns of one block of rows,
/// and then runs `finish` on those rows. `finish_cycles` is the cost of `finish` over all rows.
void generate_contraction_by_rows(Kernel &kernel, const Dim &finish_cycles, const RowRange &finish);

/// The rows that a stage of a fusion group computes: [first, end) along the second-to-last axis, at
/// position `outer` on the axes before it.
struct StageRows {
  Position outer;
  Value first, end;
  /// The size of the caller's blocks of rows. Only the last block may be smaller.
  Dim block;
  /// If set, a contraction computes only this part of the rows, which counts from `first`.
  std::optional<StagePart> part = {};
};
/// Emits the stage's contraction for `rows`, inside the caller's loop over work items.
void emit_contraction(Kernel &stage, const StageRows &rows);

} // namespace sartor::codegen::cpu
