// Shared parts of the ops that run a whole generation loop, such as BeamSearch. A "row" is one beam
// of one batch entry, and the beams of an entry are adjacent rows.
#pragma once

#include "import/onnx/microsoft/rules.h"

namespace sartor::onnx::microsoft {

/// The values of the attribute `model_type`.
enum class GeneratorType : uint8_t { gpt = 0, t5 = 1, whisper = 2 };

/// Repeats each entry of an axis `beams` times consecutively.
Tensor repeat_for_beams(const Tensor &x, const Dim &beams, int64_t axis = 0);
/// Gives `x` the shape `shape`, with a run-time check. `name` appears in the error message.
Tensor with_checked_shape(std::string_view name, const Tensor &x, const Shape &shape);
/// An optional one-element input as a scalar, or an empty handle if it is omitted.
Tensor optional_scalar(Node &n, size_t index);

/// The node's subgraphs, as a function from the tokens so far to the logits of the next.
class SubgraphDecoder {
public:
  struct Step {
    /// float32[rows, vocabulary]
    Tensor logits;
    /// The keys and values of self-attention.
    Tensors caches;
  };

  /// Builds the encoder, if there is one, and the first step. Both run once for each batch entry.
  SubgraphDecoder(Node &n, GeneratorType type, const Tensor &attention_mask, Dim beams);

  /// `sequences` is [rows, length], and `caches` cover all but the last token. `parents` has the
  /// cache row that each row continues; if it is empty, each row continues its own.
  Step next(const Tensor &sequences, Tensors caches, const Tensor &parents) const;

  /// int32[rows, length]: the tokens that every sequence starts with.
  Tensor prompt;
  /// The step on the prompt, repeated for each beam.
  Step first;

private:
  Tensors start_gpt(Tensor mask);
  Tensors start_t5(Tensor mask);
  Tensors start_whisper();
  Tensor start_tokens() const;
  /// Takes the outputs of an encoder that also runs the first decoder step, and returns the outputs
  /// of that step.
  Tensors split_encoder_outputs(const Tensors &outputs);
  bool decoder_takes(std::string_view name) const;
  Tensors call(std::string_view subgraph, const Tensors &inputs) const;
  Tensor last_logits(const Tensor &logits) const;
  Tensors gpt_inputs(const Tensor &sequences) const;

  Node &n_;
  GeneratorType type_;
  Dim beams_;
  const GraphProto &decoder_;
  /// The caches' row axis. Their sequence axis is `row_axis_ + 2`.
  int64_t row_axis_;
  /// For GPT: the prompt's mask, and the position of the first new token.
  Tensor prompt_mask_, first_position_;
  /// For T5 and Whisper: the decoder's inputs between the tokens and the caches, and its inputs
  /// after the caches.
  Tensors context_, cross_caches_;
};

/// Adjusts the scores of the next token, in ONNX Runtime's order. Each processor is optional.
struct LogitsProcessors {
  /// The ids of Whisper's special tokens.
  struct Timestamps {
    /// A bool scalar.
    Tensor is_enabled;
    int64_t first_timestamp;
    /// The tokens that are always banned, and the tokens allowed only before the first timestamp.
    Ints suppressed, prompt_only;
  };

  /// Reads the settings that all generation ops have. The two vocabulary masks are the inputs after
  /// `penalty_index`.
  LogitsProcessors(Node &n, size_t penalty_index, const Tensor &logits, const Dim &beams);

  /// `scores` is [rows, vocabulary], and `sequences` is [rows, length].
  Tensor apply(Tensor scores, const Tensor &sequences, bool is_first_step) const;

  /// The id of the end-of-sequence token, and the length of the n-grams that may not repeat (0 for
  /// no such rule).
  int64_t eos, ngram_size;
  /// Empty handles where unused. A 0 in a mask bans that token; the prefix mask only in the first
  /// step.
  Tensor repetition_penalty, min_length, vocab_mask, prefix_vocab_mask;
  /// The caller sets these and `timestamps`. Scores are divided by the first, and the second is
  /// subtracted.
  Tensor temperature, presence_penalties;
  std::optional<Timestamps> timestamps;
};

/// Gives `filter_value` to the tokens outside the nucleus that the attributes of `Sampling` define.
Tensor filter_top_p(Node &n, const Tensor &scores);

} // namespace sartor::onnx::microsoft
