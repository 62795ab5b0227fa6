// One workgroup's tile of a matmul. The operands are staged through shared memory, one block of K
// at a time.
#pragma once

#include "backend/gpu/kernels/operands.h"

namespace sartor::codegen::gpu {

struct TileShape {
  /// Each thread accumulates `side` x `side` sums, where `side` is a multiple of 4. `slices` sets
  /// of threads divide each K block, and their sums are added at the end.
  static TileShape in_registers(int rows, int columns, int block_k, int side, int slices);
  /// A 2 x 2 grid of subgroups multiplies float16 cooperative matrices.
  static TileShape in_matrices(int rows, int columns, const Target &target);

  /// The tile's size in results, the elements of K in a block, and the threads in the workgroup.
  int rows, columns, block_k, threads;
  int side = 0, slices = 1;

  bool has_matrices() const { return side == 0; }
};

/// The half-open range [first, end) of rows, columns or k indices.
struct Range {
  Value first, end;
};

/// All threads of the workgroup must make the same calls, since they have barriers.
class Tile {
public:
  Tile(Shader &code, const TileShape &shape, DType sum_type);

  /// The initial sums: a thread's own, or its subgroup's cooperative matrices.
  Values zeros();
  /// Returns `sums` plus the product of `left` and `right` over `k_range`. The tile starts at
  /// `rows.first` and `columns.first`. The ranges may end beyond it; if they end within it, the
  /// rest counts as zeros.
  Values add(const Values &sums, const MatmulOperand &left, const Range &rows,
             const MatmulOperand &right, const Range &columns, const Range &k_range);
  /// Calls `body` in one thread for each sum within the ranges. Adjacent threads get adjacent
  /// columns, so that stores coalesce.
  void for_each(
      const Values &sums, const Range &rows, const Range &columns,
      const std::function<void(const Value &row, const Value &column, const Value &sum)> &body);

private:
  class Panel;

  Values multiply_in_registers(const Values &sums, const Panel &left, const Panel &right);
  Values multiply_in_matrices(Values sums, const Panel &left, const Panel &right);
  /// Stores `slab_rows_` rows of sums, starting at row `slab`, into shared memory.
  void stage(const Values &sums, const Value &slab);
  /// The first row or column of a thread's block of 4 x 4 sums, or of a subgroup's matrix.
  Value row_of(int number) const;
  Value column_of(int number) const;

  Shader &code_;
  TileShape shape_;
  DType sum_type_;
  /// How many rows of sums are staged in shared memory at a time.
  int slab_rows_;
  /// How many such blocks or matrices a thread has, down and across.
  int down_, across_;
  Value slice_, own_row_, own_column_;
  /// Shared memory for the operands and for the staged sums. The two alias, except with cooperative
  /// matrices, where their types differ.
  Memory panels_, staged_;
};

} // namespace sartor::codegen::gpu
