// Finds the parts of an imported decoder that its step program replaces. Nothing here goes by a
// name.
#pragma once

#include "graph/node.h"

namespace sartor::exported {

/// `x` before the ops that only copy it, or convert it between floats or between integers.
Tensor before_copies(Tensor x);

/// An op that extends a cache by a run's keys or values.
struct CacheAppend {
  /// The op whose result is `present`, if it is a `concatenate`, or GroupQueryAttention's scatter.
  static std::optional<CacheAppend> of(const Tensor &present);

  Node node;
  Tensor past, fresh;
  int64_t axis;
  /// A scatter writes each sequence at its own length, and attention then reads up to that.
  bool is_scatter;
};

/// The attention ops among `nodes` that see only a given number of each sequence's keys.
std::vector<Node> attentions_by_lengths(const std::vector<Node> &nodes);
/// The mask, the offset and the key lengths of such an op.
std::span<std::vector<Tensor>> key_limits(OpArgs &args);

/// A choice of position tables by the sequence's length, as LongRoPE makes.
struct LengthSwitch {
  /// `keys` is the symbol for the sequence's length so far, and `positions` are those of the run.
  static std::optional<LengthSwitch> of(const Node &node, const Dim &keys, const Tensor &positions);

  /// One bool, which is true for a sequence longer than `threshold`.
  Tensor is_long;
  int64_t threshold;
};

/// The rows of the shortest constant table that the nodes index by something other than `tokens`,
/// which is then the position.
std::optional<int64_t> position_table_rows(const std::vector<Node> &nodes, const Tensor &tokens);

/// Builds `logits`, [batch, length, vocabulary], for only the `wanted` indices along `length`, and
/// so that the head computes no others. Also undoes a head that reads only the last position. Null
/// if the logits have fewer positions than `tokens` for another reason.
Tensor wanted_logits(const Tensor &logits, const Tensor &tokens, const Tensor &wanted);

} // namespace sartor::exported
