// The parts of the ops that each run a whole generation loop. A row is one beam of one batch entry,
// and the beams of an entry lie side by side.
#pragma once

#include "import/onnx/microsoft/rules.h"

namespace sartor::onnx::microsoft {

/// The values of the attribute `model_type`.
enum class GeneratorType : uint8_t { gpt = 0, t5 = 1, whisper = 2 };

/// Repeats each entry of an axis for each beam.
Tensor repeat_for_beams(const Tensor &x, const Dim &beams, int64_t axis = 0);
/// `x` under `shape`, which each run checks. `name` is for the message.
Tensor with_checked_shape(std::string_view name, const Tensor &x, const Shape &shape);
/// An optional input of one element, as a scalar. No tensor where it is left out.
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

  /// `sequences` is [rows, length], and `caches` cover all but its last token. `parents` is the row
  /// of the caches that each row continues; without it, each continues its own.
  Step next(const Tensor &sequences, Tensors caches, const Tensor &parents) const;

  /// int32[rows, length]: the tokens that every sequence starts with.
  Tensor prompt;
  Step first;

private:
  Tensors start_gpt(Tensor mask);
  Tensors start_t5(Tensor mask);
  Tensors start_whisper();
  Tensor start_tokens() const;
  /// Takes the outputs of an encoder that also runs the first step, and gives those of that step.
  Tensors split_encoder_outputs(const Tensors &outputs);
  bool decoder_takes(std::string_view name) const;
  Tensors call(std::string_view subgraph, const Tensors &inputs) const;
  Tensor last_logits(const Tensor &logits) const;
  Tensors gpt_inputs(const Tensor &sequences) const;

  Node &n_;
  GeneratorType type_;
  Dim beams_;
  const GraphProto &decoder_;
  /// The axis of a cache that has the rows. Its length is two axes later.
  int64_t row_axis_;
  /// For GPT: the prompt's mask, and the position of the first new token.
  Tensor prompt_mask_, first_position_;
  /// For the others: the decoder's inputs between the tokens and the caches, and those after.
  Tensors context_, cross_caches_;
};

/// Adjusts the scores of the next token, in ONNX Runtime's order. Each part may be left out.
struct LogitsProcessors {
  /// The ids of Whisper's special tokens.
  struct Timestamps {
    /// A bool scalar.
    Tensor is_enabled;
    int64_t first_timestamp;
    /// The tokens that never come, and those that come only before the first timestamp.
    Ints suppressed, prompt_only;
  };

  /// Reads what all the ops have. The two vocabulary masks follow the input `penalty_index`.
  LogitsProcessors(Node &n, size_t penalty_index, const Tensor &logits, const Dim &beams);

  /// `scores` is [rows, vocabulary], and `sequences` is [rows, length].
  Tensor apply(Tensor scores, const Tensor &sequences, bool is_first_step) const;

  int64_t eos, ngram_size;
  Tensor repetition_penalty, min_length, vocab_mask, prefix_vocab_mask;
  Tensor temperature, presence_penalties;
  std::optional<Timestamps> timestamps;
};

/// Gives `filter_value` to the tokens outside the nucleus that the attributes of `Sampling` define.
Tensor filter_top_p(Node &n, const Tensor &scores);

} // namespace sartor::onnx::microsoft
