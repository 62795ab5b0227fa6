// The recurrent weights of a kernel: packed once into panels, and multiplied at every step.
#pragma once

#include "backend/cpu/gemm/register_tile.h"
#include "backend/cpu/gemm/weights.h"
#include "graph/recurrence/core.h"

namespace sartor::codegen::cpu {

/// The size of the recurrent weights of one direction, whose units must be static.
int64_t direction_bytes(const RecurrenceSizes &sizes);

/// How a region's recurrence is cut into work items, register tiles and panels.
struct StepTiling {
  StepTiling(const Region &region, const Target &target);

  /// The right operand of one `CellProduct`, as [directions, K, columns].
  struct Matrix {
    Weights weights;
    int64_t first_gate, k, panels;
    /// In elements: from one panel to the next, and where the first starts in the workspace.
    int64_t panel_size, offset;
  };

  RecurrenceSizes sizes;
  TileShape tile;
  /// A work item is one of `blocks` nearly equal blocks of the batch, in one direction.
  Dim blocks;
  int64_t max_block_rows;
  std::vector<Matrix> matrices;
  bool is_packed_ahead;
  int64_t workspace_size = 0;
  /// The most columns that a product writes, in whole panels.
  int64_t padded_columns = 0;
};

/// Generates the launch that packs weights that are not constant into the region's workspace.
void generate_step_weights(Kernel &kernel);

class StepWeights {
public:
  StepWeights(Kernel &kernel, const StepTiling &tiling);

  struct Operands {
    Value direction, rows;
    /// The first row of the left operand, which is contiguous along K, and the distance to the
    /// next.
    Pointer left;
    Dim left_stride;
    /// Rows of `padded_columns` sums, which the product replaces, or with `accumulates`, adds to.
    Pointer sums;
    int64_t sums_stride;
    bool accumulates;
    /// Whether to start at the last panel. Steps alternate, so that each starts with the panels
    /// that are still in the cache.
    Value is_backwards;
    /// If set, it is called in turn for each row and each cache line of a slot, at even intervals
    /// of the K loops.
    std::function<void(const Value &row, const Value &unit)> prefetch;
  };
  void multiply(const CellProduct &product, const Operands &operands) const;

private:
  /// Multiplies `mr` rows from `first_row` on by `count` panels from `first_panel` on.
  void multiply_tile(size_t matrix, const Operands &operands, const Value &first_row, int mr,
                     const Value &first_panel, int64_t count) const;
  /// The K loop of a tile and one panel, with its share of the calls to `Operands::prefetch`.
  Values accumulate_prefetching(Values sums, const TileOperands &tile,
                                const StepTiling::Matrix &matrix, const Operands &operands,
                                const Value &first_row, const Value &panel) const;

  Code &code_;
  const StepTiling &t_;
  const Microkernel &microkernel_;
  /// The first panel of each matrix.
  std::vector<Pointer> panels_;
};

} // namespace sartor::codegen::cpu
