// One workgroup's tile of a product. Its operands pass through shared memory, a few steps at a
// time.
#pragma once

#include "backend/gpu/kernels/operands.h"

namespace sartor::codegen::gpu {

struct TileShape {
  /// With a square of `side` sums for each thread, and `slices` of threads that share the steps.
  static TileShape in_registers(int rows, int columns, int depth, int side, int slices);
  /// With two by two subgroups, which multiply float16.
  static TileShape in_matrices(int rows, int columns, const Target &target);

  int rows, columns, depth, threads;
  int side = 0, slices = 1;

  bool has_matrices() const { return side == 0; }
};

/// The lines or the steps from `first` up to `end`.
struct Range {
  Value first, end;
};

class Tile {
public:
  Tile(Shader &code, const TileShape &shape, DType sum_type);

  Values zeros();
  /// The ranges of rows and of columns may be longer than the tile.
  Values add(const Values &sums, const Operand &left, const Range &rows, const Operand &right,
             const Range &columns, const Range &steps);
  /// Hands each sum within those ranges to some thread. Neighbouring threads get neighbouring
  /// columns.
  void for_each(
      const Values &sums, const Range &rows, const Range &columns,
      const std::function<void(const Value &row, const Value &column, const Value &sum)> &body);

private:
  class Panel;

  Values multiply_in_registers(const Values &sums, const Panel &left, const Panel &right);
  Values multiply_in_matrices(Values sums, const Panel &left, const Panel &right);
  /// Puts the rows from `slab` on into shared memory.
  void stage(const Values &sums, const Value &slab);
  /// The first row, or column, of a thread's run of four, or of a subgroup's matrix.
  Value row_of(int number) const;
  Value column_of(int number) const;

  Shader &code_;
  TileShape shape_;
  DType sum_type_;
  /// How many rows of sums wait in shared memory at a time.
  int slab_rows_;
  /// How many runs or matrices a thread has, down and across.
  int down_, across_;
  Value slice_, own_row_, own_column_;
  /// The same memory, unless their types differ.
  Memory panels_, staged_;
};

} // namespace sartor::codegen::gpu
