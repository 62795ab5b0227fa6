// The one description of a decoder-only transformer, in public ops.
#pragma once

#include "import/decoder/model.h"

namespace sartor::decoder {

struct TransformerInputs {
  /// int64 [batch, length]. The positions may have a batch of 1.
  Tensor tokens, positions;
  /// The int64 length of each whole sequence, [batch] or [1]. Only LongRoPE reads it.
  Tensor lengths;
  /// Optional, with `cached`: the indices along `length` whose logits are wanted. They must be the
  /// last ones, in order.
  Tensor wanted = {};
  /// Optional: attention's mask.
  Tensor mask = {};
  /// Optional. Takes the new keys or values of a layer, [batch, heads, length, head size], and
  /// gives all that its queries attend to, with the new ones last. `name` is unique.
  std::function<Tensor(const std::string &name, const Tensor &fresh)> cached = nullptr;
};

/// Builds the float32 logits, [batch, positions, vocabulary]. Weights keep their names and their
/// stored types. Throws if one is missing, has the wrong shape, or has no use.
Tensor transformer_logits(const Model &model, const Graph &graph, const TransformerInputs &inputs);

} // namespace sartor::decoder
