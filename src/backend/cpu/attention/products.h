// The two GEMMs of tiled attention, in float32 or in int16. All blocks are transposed: each of
// their rows has NR lanes, one for each row of the attention.
#pragma once

#include "backend/cpu/attention/problem.h"
#include "backend/cpu/gemm/register_tile.h"

namespace sartor::codegen::cpu {

/// A multiple of every MR and vector length, whose scores fit the L1 cache beside the queries.
constexpr int64_t tile_keys = 96;

/// The scratch that the GEMMs and the softmax share.
struct AttentionBlocks {
  int64_t nr;
  /// [head size, NR], [keys of a tile, NR] and [value size, NR].
  Pointer queries, scores, mixed;
  /// [NR]: the factor that brings `mixed` to the scale of the current tile.
  Pointer decay;
};

/// A range of keys that starts at a multiple of `tile_keys`.
struct KeyTile {
  Value matrix, first, count;
};

class AttentionProducts {
public:
  virtual ~AttentionProducts() = default;

  virtual const Microkernel &microkernel() const = 0;
  /// Packs a matrix's keys and values, unless the thread's last work item did.
  virtual void pack_matrix(const Value &matrix) const = 0;
  /// Called once the first `width` lanes of the queries are filled.
  virtual void pack_queries(const Value & /*width*/) const {}
  /// scores = keys x queries.
  virtual void score_keys(const TileShape &shape, const KeyTile &tile) const = 0;

  /// If true, weights are relative to the tile's largest score, and `store_factor` gets their ratio
  /// to those relative to the largest score so far. That keeps a tile of small weights accurate.
  virtual bool scales_tiles() const { return false; }
  virtual void store_factor(const Value & /*lane*/, const Value & /*factor*/) const {}
  /// Stores one vector of weights for each of an even number of keys, from the even `key` on.
  virtual void store_weights(const Value &key, const Value &lane, const Values &weights) const = 0;
  /// Returns decay * mixed + values' x weights, for `shape.mr` rows of `mixed` from `first_row` on.
  virtual Values mix_values(const TileShape &shape, const KeyTile &tile,
                            const Value &first_row) const = 0;
};

/// Chooses int16 if the kernel may round, and the operands' sizes and strides allow it.
std::unique_ptr<AttentionProducts>
attention_products(Kernel &kernel, const AttentionProblem &problem, const AttentionBlocks &blocks);

} // namespace sartor::codegen::cpu
