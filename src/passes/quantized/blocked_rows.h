// Constant [N, K] matrices whose rows are quantised in blocks, as language models store them. Only
// this form may have minimums, scales that are quantised themselves, or values from 16 levels.
#pragma once

#include "graph/ops.h"

namespace sartor {

struct BlockedRows {
  /// Matches a `dequantize` of constants along axis 1, whose scale may be another such op. A
  /// minimum of the same form as the scale may then be subtracted from each block, through reshapes
  /// to [N, blocks, block size] and back.
  static std::optional<BlockedRows> of(const Tensor &matrix);

  /// The [K, N] operand of a matmul; see `NestedLoad`.
  Tensor transposed_load() const;
  /// Dequantises only these rows. `rows` is a vector. Each constant that it takes rows from is the
  /// transpose of one of `transposed_load`, so a back end can keep one copy.
  Tensor rows_at(const Tensor &rows) const;

  ops::Dequantize values;
  /// Optional. It has an element for each block, and is a constant or a `dequantize`.
  Tensor minimum;
};

/// The parts of a `dequantize_load` whose operands may be such loads too. The base describes the
/// integers, except that its `scale` is always a constant.
///
/// With `sub_scales`, several blocks form a super-block, and `scale` and `minimum` have a row for
/// each super-block. A block's scale is that times the block's integer in `sub_scales`, and
/// likewise for its minimum.
struct NestedLoad : ops::DequantizeLoad {
  NestedLoad(const ops::DequantizeLoad &load);

  /// Optional, and subtracted after the scale. Weights with a minimum have no zero point.
  Tensor minimum;
  std::optional<ops::DequantizeLoad> sub_scales, sub_minimums;
};

} // namespace sartor
