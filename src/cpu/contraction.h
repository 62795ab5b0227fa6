// The batch-reduce GEMM, which serves matmul and convolution alike.
#pragma once

#include "cpu/weights.h"
#include "passes/windows.h"

namespace sartor::cpu {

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
  /// There are groups or a batch, never both.
  int64_t groups;
  Weights weights;
};

void generate_contraction(Kernel &kernel, const Contraction &contraction);

} // namespace sartor::cpu
