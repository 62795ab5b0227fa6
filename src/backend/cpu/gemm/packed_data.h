// A contraction's left operand for a micro-kernel that rounds it to 16 or 8 bits. A thread packs a
// block of rows into scratch once, and reuses it for all its panels. See contraction.h for the
// terms.
#pragma once

#include "backend/cpu/gemm/packed_weights.h"

namespace sartor::codegen::cpu {

class PackedData {
public:
  virtual ~PackedData() = default;

  /// Emits the rounding of `count` rows into scratch, where they become the block's rows from
  /// `first_row` on. `first_row` is a multiple of the lanes of a vector, and `count` is at most
  /// that many. `source(i)` is the address of the i-th of these rows, as K contiguous floats. It
  /// may also be called with i >= `count`, for an address that is only prefetched.
  virtual void pack(const Value &first_row, const Value &count,
                    const std::function<Pointer(const Value &)> &source) const = 0;

  /// One register tile's share of one K slice.
  struct Slice {
    /// The K slice's index, and the tile's first row, counted from the start of the block, or
    /// of the matrix if `Contraction::is_data_rounded`.
    Value number, first_row;
    /// The tile's rows, its vectors in each row, and the unroll factor of its K loop.
    int mr, vectors, unroll;
    /// If positive, the slice is read as this many interleaved parts; see
    /// `accumulate_tile_streamed`.
    int64_t streams;
  };
  /// Emits the tile's float32 sums over this slice alone, as `mr` rows of `vectors` vectors.
  /// `operands.weights` is the slice's part of the panel. The caller leaves `operands.rows` empty.
  // NOLINTNEXTLINE(performance-unnecessary-value-param)
  virtual Values multiply(const Slice & /*slice*/, TileOperands /*operands*/) const { return {}; }

  /// The work of all the block's rows on one panel.
  struct Panel {
    /// `upcoming` is the panel that the thread reads next. If it is null, nothing is prefetched.
    Pointer weights, upcoming;
    Value rows;
    int vectors;
    /// Prefetches the results of `count` of the block's rows. May be null.
    std::function<void(const Value &first, const Value &count)> prefetch_results;
  };
  /// A format with a loop nest of its own overrides this in place of `multiply`. It emits the sums
  /// over all of K, and returns their address as rows of NR floats.
  virtual std::optional<Pointer> multiply_panel(const Panel & /*panel*/) const { return {}; }
};

} // namespace sartor::codegen::cpu
