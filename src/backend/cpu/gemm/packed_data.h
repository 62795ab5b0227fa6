// A contraction's left operand for a micro-kernel that rounds it to 16 bits. A thread packs a block
// of rows into scratch once, and reuses it for all its panels.
#pragma once

#include "backend/cpu/gemm/packed_weights.h"

namespace sartor::codegen::cpu {

class PackedData {
public:
  virtual ~PackedData() = default;

  /// Packs the `count` rows from `first_row` of the block on. `first_row` is a multiple of the
  /// vector length, and `count` is at most that. `source` maps a number below `count` to K
  /// contiguous floats.
  /// The address for a later number may be prefetched.
  virtual void pack(const Value &first_row, const Value &count,
                    const std::function<Pointer(const Value &)> &source) const = 0;

  /// One register tile's share of one K slice.
  struct Slice {
    /// `first_row` counts from the start of the block.
    Value number, first_row;
    int mr, vectors, unroll;
    /// If positive, the weights come from memory in this many streams.
    int64_t streams;
  };
  /// The float32 products of the slice, in row-major order. The caller leaves `operands.rows`
  /// empty.
  virtual Values multiply(const Slice &slice, TileOperands operands) const = 0;
};

} // namespace sartor::codegen::cpu
