// The register tile: MR x NR accumulators that stay in registers through a loop over K. Matmul,
// direct convolution and Winograd convolution all use it, with any entry of the micro-kernel table.
// A k index is one iteration of that loop, and covers KR elements of K; see contraction.h.
#pragma once

#include "backend/cpu/gemm/microkernels.h"

namespace sartor::codegen::cpu {

/// The unroll factor of the K loop, for the tile sizes that run often.
constexpr int k_unroll = 4;
/// The limit on that factor for a tile with this many accumulators. A large tile hides the loop's
/// overhead sooner, and each copy adds much to the compile time.
int max_k_unroll(size_t accumulators);

/// An MR x NR register tile: `mr` rows, each of `vectors` accumulators with `lanes` lanes.
struct TileShape {
  /// Chooses MR and NR for a matmul of `rows` by `columns`, trading loads per multiply-add against
  /// the columns that the last panel wastes.
  static TileShape fitted(const Target &target, DType dtype, const Dim &rows, const Dim &columns,
                          const TileLimits &limits);

  int64_t nr() const { return int64_t{vectors} * lanes; }

  int lanes;
  int vectors = 1;
  int mr = 1;
  /// The vectors of a second, narrower tile for a last panel with few columns; 0 if the saving
  /// would not justify the extra code.
  int narrow_vectors = 0;
};

/// The largest MR for which the registers suffice.
int64_t max_tile_rows(const Target &target, int vectors, const TileLimits &limits);

class RowTiles;

/// A software prefetch stream that starts at `start` and advances `bytes_per_k` with each k index.
struct Prefetch {
  Pointer start;
  /// Null for no prefetching.
  Value bytes_per_k;
  /// The k indices between two prefetch instructions, chosen to cover about one cache line.
  int64_t interval = 1;

  /// Divides the prefetching of the `upcoming` weights evenly among `tiles`, so that memory traffic
  /// overlaps arithmetic, and returns the share of tile `number`. Each tile runs `k_count` k
  /// indices, and the upcoming panel has `row_bytes` for each k index.
  static Prefetch share(const Pointer &upcoming, int64_t row_bytes, const Value &k_count,
                        const Value &number, const RowTiles &tiles);
  /// This stream, advanced by `k_count` k indices.
  Prefetch after(const Value &k_count) const;
};

struct TileOperands {
  const Microkernel &microkernel;
  /// The address of each row's data, and the distance in elements between consecutive k indices.
  std::vector<Pointer> rows;
  Dim data_k_stride;
  /// The weights of the first k index, and the distance to the next in elements of `weights`.
  Pointer weights;
  int64_t weight_k_stride;
  Prefetch prefetch = {};
  /// Emits further prefetches in each iteration of the unrolled K loop, given the iteration number.
  std::function<void(const Value &)> on_iteration = nullptr;
};

/// The rank-KR update for one k index: multiplies each row's KR elements at `offset` by the weight
/// vectors `columns`, and adds the products to `sums`.
void add_outer_product(const Microkernel &microkernel, Values &sums,
                       const std::vector<Pointer> &rows, const Value &offset,
                       const Values &columns);
/// Emits the K loop over `k_count` k indices, and returns `sums` plus the products. `sums` holds
/// the accumulators in row-major order, with a row for each of `operands.rows`.
Values accumulate_tile(const Values &sums, const TileOperands &operands, const Value &k_count,
                       int unroll);
/// Like `accumulate_tile`, but interleaves `streams` equal parts of K. One core gets more memory
/// bandwidth from several sequential streams than from any software prefetching. `streams` must
/// divide `k_count`.
Values accumulate_tile_streamed(const Values &sums, const TileOperands &operands, int64_t k_count,
                                int64_t streams);

/// Loads `count` consecutive vectors.
Values load_vectors(const Pointer &first, int64_t count, int lanes);
/// Stores `sums` as rows of `vectors` vectors, `row_step` elements apart.
void store_rows(const Pointer &first, const Values &sums, int vectors, int64_t row_step);

/// The heights that a tile may have, among which the run-time value `mr` chooses. Each has its own
/// K loop, and they share the code that follows it.
struct TileHeights {
  /// Emits `body` for each height, and gives the sums of the one that equals `mr`. They are padded
  /// to the greatest height.
  Values sums(const std::function<Values(int mr)> &body) const;
  /// Emits `body` for groups of rows of `all_sums`, so that it covers the first `mr` rows.
  void for_rows(const Values &all_sums,
                const std::function<void(int first_row, const Values &sums)> &body) const;

  Value mr;
  /// Largest first.
  std::vector<int> values;
};

/// Splits `count` rows into register tiles whose row counts differ by at most one. A short
/// remainder tile would be limited by its loads.
class RowTiles {
public:
  /// `counts` is a list, not a shape: the values that `count` can take at run time. They may be
  /// symbolic. With `fills_tiles`, all tiles but the last have `max_mr` rows instead, and
  /// `dispatch_mr` does not apply.
  RowTiles(const Value &count, const Shape &counts, int max_mr, bool fills_tiles = false);

  struct Tile {
    /// The tile's index, its first row among the `count`, and its number of rows.
    Value number, first_row, mr;
  };
  /// Like `dispatch_mr`, but if `is_known`, emits `body` once for all row counts.
  void dispatch_heights(const Value &mr,
                        const std::function<void(const TileHeights &)> &body) const;
  /// The tile that holds `row`, or `tiles` for the row `count`.
  Value tile_at(const Value &row) const;
  /// The first row of tile `number`, or `count` for the number `tiles`.
  Value start_of(const Value &number) const;
  /// Emits a run-time loop over the tiles from `first_tile` to `end_tile`.
  void for_each(const std::function<void(const Tile &)> &body) const;
  /// Emits `body` once for each row count that can occur, and a branch to the one that equals `mr`.
  void dispatch_mr(const Value &mr, const std::function<void(int)> &body) const;
  /// Makes prefetching frequent enough for the small blocks that many threads get.
  void expect_small_blocks();
  /// Lets `count` take any value. The heights that this adds are not `is_usual`.
  void allow_any_count();
  /// Whether a height occurs for `counts`, which must be static, and so deserves unrolled code.
  bool is_usual(int mr) const;
  /// Whether all `counts` are static. If not, every row count up to `max_mr` can occur.
  bool is_known() const { return is_known_; }

  /// The number of tiles.
  Value tiles;
  /// The range that `for_each` visits, at first all tiles.
  Value first_tile, end_tile;
  /// The number of tiles for `counts[0]`, or a guess if that is symbolic.
  int64_t usual_tiles;

private:
  /// The rows of the shorter tiles, and the number of tiles before them, which have one more.
  std::pair<Value, Value> even_cut() const;

  Value count_;
  int max_mr_;
  bool is_known_, fills_tiles_;
  /// The row counts that can occur, largest first, and then those of `allow_any_count`.
  std::vector<int> mr_values_;
  size_t usual_heights_ = 0;
};

} // namespace sartor::codegen::cpu
