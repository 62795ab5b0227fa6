// What the inputs of an exported decoder stand for.
#pragma once

#include "import/onnx/importer.h"

namespace sartor::exported {

enum class Role : uint8_t {
  tokens,
  mask,
  positions,
  /// The indices of a run's tokens in the cache.
  cache_positions,
  /// GroupQueryAttention's `seqlens_k`: the position of each sequence's last token.
  last_positions,
  key_count,
  /// Chooses the branch of a merged decoder.
  has_past,
  /// How many logits to give, of which 0 means all.
  logit_count,
  /// Any other input must be a part of the cache.
  past
};

struct DecoderInput : Port {
  Role role;
};

/// Throws unless one of them takes token ids.
std::vector<DecoderInput> decoder_inputs(const onnx::InlineModel &model);
/// Null if no input has that role.
const DecoderInput *input_for(const std::vector<DecoderInput> &inputs, Role role);

/// One run of a decoder.
struct DecoderRun {
  /// int64 [batch, length].
  Tensor tokens, positions;
  /// bool [batch, keys].
  Tensor mask;
  bool has_past = true;
};

/// Builds the value of an input that is not a part of the cache, in its declared element type.
Tensor input_value(const DecoderInput &input, const DecoderRun &run);

} // namespace sartor::exported
