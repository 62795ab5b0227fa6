// The batch-reduce GEMM, which serves matmul and convolution alike.
#pragma once

#include "backend/cpu/gemm/weights.h"
#include "passes/layout/windows.h"

namespace sartor::codegen::cpu {

/// One spatial axis of a convolution's taps.
struct TapAxis {
  WindowAxis window;
  /// The axis of the result.
  int64_t axis;
  /// Elements of the data from one tap to the next.
  Dim step;
};

/// result[batch, row, group, column] is the sum over taps and depth of
/// data[batch, row, group, tap, depth] * weights[batch or group, tap, depth, column].
/// The result's axes are those of the batch, then those of the rows, and last the groups' columns.
struct Contraction {
  Shape shape;
  int64_t batch_rank;
  /// Over `shape`: where a row's first tap starts. It does not move along the last axis.
  Access data;
  Dim depth;
  /// Elements of the data from one step of the depth to the next.
  Dim depth_step;
  std::vector<TapAxis> taps;
  /// With groups, the weights have no batch.
  int64_t groups;
  Weights weights;
  DType sum_type;
  /// The narrow integers that one step takes together. `depth` counts steps.
  int64_t pack = 1;

  /// Over all taps.
  Dim steps() const { return weights.depth() / pack; }
};

/// The region's matmul or convolution. With `rows_on_one_axis`, all earlier axes are the batch.
Contraction contraction_of(Kernel &kernel, bool rows_on_one_axis = false);

/// Fills a kernel with the products of some stages, which are independent and of one shape.
void generate_contractions(std::span<Kernel> stages);

/// For a matmul with constant weights: a tile is a block of whole rows, which `finish` is then
/// given. That takes `finish_cycles` for them all.
using RowRange = std::function<void(const Value &first, const Value &end)>;
void generate_contraction_by_rows(Kernel &kernel, const Dim &finish_cycles, const RowRange &finish);

/// A stage's part in a chain: rows along the last axis but one, at `outer` on the axes before it.
struct StageRows {
  Position outer;
  Value first, end;
  /// The rows come in blocks of this many, and then what is left.
  Dim block;
};
void emit_contraction(Kernel &stage, const StageRows &rows);

} // namespace sartor::codegen::cpu
