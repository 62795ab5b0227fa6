// The two GEMMs of tiled attention, in float32 or in int16. All blocks are transposed: each of
// their rows has NR lanes, one for each row of the attention. Rows, scores and weights are as in
// problem.h, and MR and NR as in gemm/register_tile.h.
#pragma once

#include "backend/cpu/attention/problem.h"
#include "backend/cpu/gemm/register_tile.h"

namespace sartor::codegen::cpu {

/// The keys that are processed at a time: a multiple of every MR and vector length, whose scores
/// fit the L1 cache beside the queries.
constexpr int64_t tile_keys = 96;

/// The scratch that the GEMMs and the softmax share.
struct AttentionBlocks {
  int64_t nr;
  /// [head size, NR], [keys of a tile, NR] and [value size, NR]. `mixed` is the weighted sum of the
  /// values so far.
  Pointer queries, scores, mixed;
  /// [NR]: the factor by which the earlier weights shrink, since the current tile may have raised a
  /// row's largest score.
  Pointer decay;
};

/// Up to `tile_keys` keys of one matrix. `first` is a multiple of `tile_keys`.
struct KeyTile {
  Value matrix, first, count;
};

class AttentionProducts {
public:
  virtual ~AttentionProducts() = default;

  virtual const Microkernel &microkernel() const = 0;
  /// Called at the start of each work item. What a thread packs lasts while its matrix is the same.
  virtual void pack_matrix(const Value &matrix) const = 0;
  /// Called once the first `width` lanes of the queries are filled.
  virtual void pack_queries(const Value & /*width*/) const {}
  /// Called before a tile's two GEMMs.
  virtual void pack_tile(const KeyTile & /*tile*/) const {}
  /// Stores keys x queries in `scores`, for the whole tile.
  virtual void score_keys(const TileShape &shape, const KeyTile &tile) const = 0;

  /// If true, the caller makes the weights relative to the tile's own largest score, which keeps a
  /// tile of small weights accurate, and then calls `pack_weights`.
  virtual bool scales_tiles() const { return false; }
  /// For the vector of rows from `lane` on, `scores` holds the weights of `count` keys, an even
  /// number. `total` is their sum, and `factor` is exp(the tile's largest score - the largest so
  /// far).
  virtual void pack_weights(const Value & /*lane*/, const Value & /*count*/,
                            const Value & /*total*/, const Value & /*factor*/) const {}
  /// Returns decay * mixed + transpose(values) x weights, for `shape.mr` rows of `mixed` from
  /// `first_row` on. The caller stores it.
  virtual Values mix_values(const TileShape &shape, const KeyTile &tile,
                            const Value &first_row) const = 0;
};

/// Chooses int16 if `Kernel::may_round`, and the operands' sizes and strides allow it. `kernel` and
/// `problem` must outlive the result.
std::unique_ptr<AttentionProducts>
attention_products(Kernel &kernel, const AttentionProblem &problem, const AttentionBlocks &blocks);

} // namespace sartor::codegen::cpu
