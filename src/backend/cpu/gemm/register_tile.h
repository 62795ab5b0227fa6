// The innermost loops of every matrix product: a tile of sums that stays in registers.
#pragma once

#include "backend/cpu/code.h"
#include "backend/cpu/isa/target.h"

namespace sartor::codegen::cpu {

/// Steps of the depth in each turn of a common tile's innermost loop.
constexpr int k_unroll = 4;

struct TileLimits {
  /// For steps that take `pack` elements.
  static TileLimits of(int64_t pack, const Target &target) {
    return {.spare_registers = pack > 1 && target.saturates() ? 3 + pack / 2 : 2};
  }

  int64_t vectors = 4;
  /// Besides the accumulators and one row of weights: a broadcast, and what a step needs.
  int64_t spare_registers = 2;
};

/// `height` rows by `vectors` accumulators of `lanes` each.
struct TileShape {
  /// Trades loads for each multiply against the columns that the last panel wastes.
  static TileShape fitted(const Target &target, DType dtype, const Dim &rows, const Dim &columns,
                          const TileLimits &limits = {});

  int64_t width() const { return int64_t{vectors} * lanes; }

  int lanes;
  int vectors = 1;
  int height = 1;
  /// Of the tile for a last panel with few columns; 0 where none is worth its code.
  int narrow_vectors = 0;
};

class RowTiles;

/// Memory that a tile asks for ahead of its use, `step_bytes` with each step.
struct Prefetch {
  Pointer start;
  Value step_bytes;
  /// Steps from one request to the next, which together take about a line.
  int64_t interval = 1;

  /// The share of tile `number` of `tiles`, which each take `steps` through a panel of `row_bytes`.
  /// Even shares make memory and arithmetic overlap.
  static Prefetch share(const Pointer &upcoming, int64_t row_bytes, const Value &steps,
                        const Value &number, const RowTiles &tiles);
  Prefetch after(const Value &steps) const;
};

struct TileOperands {
  /// Where each row's data starts, and the elements from one step of the depth to the next. Where
  /// the data is narrower than the sums, a step takes as many elements as fill one of those.
  std::vector<Pointer> rows;
  Dim data_step;
  Pointer weights;
  int64_t weight_step;
  Prefetch prefetch = {};
  /// Emits more prefetches, given the number of each turn of the innermost loop.
  std::function<void(const Value &)> on_iteration = nullptr;
};

/// Adds the products of one step of each row, at `offset`, with some vectors of weights.
void add_step(Values &sums, const std::vector<Pointer> &rows, const Value &offset,
              const Values &columns);
/// Adds the products of `steps` steps to `sums`, which holds the vectors of each row in turn.
Values add_products(const Values &sums, const TileOperands &operands, const Value &steps,
                    int unroll);
/// The same, but through `streams` equal parts of the depth side by side. One core draws more from
/// memory that way than with any prefetching.
Values add_streamed_products(const Values &sums, const TileOperands &operands, int64_t steps,
                             int64_t streams);

Values load_vectors(const Pointer &first, int64_t count, int lanes);
/// Row i goes `row_step` elements after row i - 1.
void store_rows(const Pointer &first, const Values &sums, int vectors, int64_t row_step);

/// Rows cut into tiles whose heights differ by one at most: a short tile would wait for its loads.
class RowTiles {
public:
  /// `counts` lists all that `count` may be, where that is known.
  RowTiles(const Value &count, const Shape &counts, int max_height);

  struct Tile {
    Value number, first_row, height;
  };
  void for_each(const std::function<void(const Tile &)> &body) const;
  /// Emits `body` for each height that may occur, and runs the one of `height`.
  void at_height(const Value &height, const std::function<void(int)> &body) const;
  /// Otherwise every height may occur.
  bool is_known() const { return is_known_; }

  Value tiles;
  /// Of the first of the counts. A guess, where that is not known.
  int64_t usual_tiles;

private:
  Value count_;
  bool is_known_;
  /// Tallest first.
  std::vector<int> heights_;
};

} // namespace sartor::codegen::cpu
