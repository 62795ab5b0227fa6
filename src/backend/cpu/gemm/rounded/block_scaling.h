// Float32 products in int16, with a scale for each block of K (block floating point).
//
// Each block of a row or a column is scaled to a fixed L2 norm, so by the Cauchy-Schwarz inequality
// no partial sum of two blocks' dot product overflows int32. A block with a NaN or an infinity gets
// a NaN scale. Constant weights are also balanced: each of their K rows is divided by a factor that
// follows its norm, and the data's matching column is multiplied by it. A huge activation with
// small weights then costs no precision. See contraction.h for data, weights, panels and k indices.
#pragma once

#include "backend/cpu/gemm/register_tile.h"
#include "backend/cpu/iteration.h"

namespace sartor::codegen::cpu {

/// The norms to which blocks are scaled. Rounding adds at most 12 to either, and the product of the
/// two then stays below 2^31. A block of the smaller norm fits int16 whatever its elements.
constexpr double data_block_norm = 32740, weight_block_norm = 65500;

/// How K is cut into blocks. All but the last have `length` elements, which is even.
struct ScaledBlocks {
  /// Chooses a length of at most 256.
  explicit ScaledBlocks(const Dim &k);
  ScaledBlocks(const Dim &k, int64_t length);

  /// The k indices of block `number`: its elements in pairs, rounded up.
  Value pairs_in(const Value &number) const;
  /// A packed panel holds, for each block, a row of NR int32 for each pair and a row of scales.
  int64_t panel_rows() const { return length / 2 + 1; }
  /// The number of int16 that one block of one row of data takes in scratch: `length` in whole
  /// vectors.
  int64_t data_step(int lanes) const;

  /// The elements of K, and the number of blocks.
  Dim k, count;
  int64_t length;
};

/// Rows of data that are rounded: int16 as [blocks, rows, `data_step`], and then the scales as
/// [blocks, rows]. With a K of 24 or more, that takes less memory than the float32 rows.
class ScaledRows {
public:
  ScaledRows(const ScaledBlocks &blocks, const Dim &rows, const Pointer &memory);
  static Dim bytes(const ScaledBlocks &blocks, const Dim &rows, const Target &target);

  Pointer values_at(const Value &block, const Value &row) const;
  Pointer scales_at(const Value &block, const Value &row) const;
  /// The distance between rows, in int16.
  int64_t step() const { return step_; }

private:
  Dim rows_;
  int64_t step_;
  Pointer values_, scales_;
};

/// Writes the K factors that balance the data for a constant [K, panels * NR] matrix: each row's
/// norm once the columns have equal norms, relative to the largest. `read` gives a panel as [K, NR]
/// floats.
void write_balance(int64_t k, int64_t panels, int64_t nr,
                   const std::function<const float *(int64_t panel)> &read, float *balance);
/// Packs a constant [K, panels * NR] matrix at compile time. `read` gives a panel as [K, NR]
/// floats, and is called twice for each. `target` gives the zeroed memory for a panel. `balance`
/// receives the K factors for the data.
void write_scaled_panels(const ScaledBlocks &blocks, int64_t panels, int64_t nr,
                         const std::function<const float *(int64_t panel)> &read,
                         const std::function<std::byte *(int64_t panel)> &target, float *balance);
/// Emits the packing of one panel, without balancing. The K rows of `floats` are `step` elements
/// apart, and their first `columns`, a whole number of vectors, are packed.
void emit_scaled_panel(const ScaledBlocks &blocks, const Pointer &floats, const Dim &step,
                       const Value &columns, int64_t nr, const Pointer &target);
/// Likewise for block number `block` alone, at whose start `floats` and `target` point.
void emit_scaled_block(const ScaledBlocks &blocks, const Value &block, const Pointer &floats,
                       const Dim &step, const Value &columns, int64_t nr, const Pointer &target);

/// For each lane's block: the `multiplier` that takes it to `data_block_norm`, and the `scale` that
/// undoes that.
struct BlockFactors {
  Value multiplier, scale;
};
/// `squares(factor)` must emit each lane's sum of (element * factor)^2, where a null factor means
/// 1. It is called twice: with null, and for a rare path that rescales the elements, which runs if
/// a sum is too small or too large for float32. If `live` is set, only its lanes can trigger that
/// path.
BlockFactors block_factors(const std::function<Value(const Value &factor)> &squares,
                           const Value &live = {});
/// An int32 whose low half is the nearest int16 to x * multiplier, which must be in range. The high
/// half is not meaningful.
Value rounded_to_int16(const Value &x, const Operand &multiplier);
/// Packs the low halves of two int32 into one.
Value int16_pair(const Value &low, const Value &high);

/// Emits the quantisation of rows of data, up to one vector's worth of rows at a time.
class RowQuantizer {
public:
  explicit RowQuantizer(Kernel &kernel);

  using RowAddress = std::function<Pointer(const Value &row)>;
  struct Rows {
    /// At most the number of lanes in a vector.
    Value count;
    /// The first of each row's K floats and, if set, of its K balancing factors.
    RowAddress source, balance;
    /// Where each row's block goes, with room for `data_step` elements.
    RowAddress target;
    /// Receives the rows' `count` scales.
    Pointer scales;
    /// If set, gives for each row the floats to prefetch while its block is converted.
    RowAddress upcoming = nullptr;
  };
  /// Balances, scales and rounds block number `block` of each row.
  void quantize(const ScaledBlocks &blocks, const Value &block, const Rows &rows) const;

private:
  Code &code_;
  int lanes_;
  Pointer squares_, multipliers_;
};

/// Emits one register tile's products over the first `pairs` of a block, and returns them as
/// floats. `operands.weights` is the block's part of a panel, and `row_scales` holds the address of
/// each row's scale. If `streams` is positive, see `accumulate_tile_streamed`.
Values multiply_block(const ScaledBlocks &blocks, const Value &pairs, const TileOperands &operands,
                      const std::vector<Pointer> &row_scales, int vectors, int unroll,
                      int64_t streams = 0);

} // namespace sartor::codegen::cpu
