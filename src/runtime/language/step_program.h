// The interface of the program that a `LanguageModel` runs. Packages store these names.
//
// The program keeps a key/value cache with a slot for each sequence of a batch. A run appends the
// same number of tokens to consecutive slots, at the same index in each. Sequences of different
// lengths therefore start at different indices, and the mask hides what lies before them.
#pragma once

#include "sartor/program.h"

#include <map>

namespace sartor {

namespace step {
/// int64 [batch, length]: the new tokens, and each one's position within its sequence.
constexpr const char *tokens = "input_ids", *positions = "position_ids";
/// bool [batch, keys]: the entries of each slot that belong to its sequence, with the new ones
/// last.
constexpr const char *mask = "attention_mask";
/// int64 [batch]: the length of each sequence, with the tokens that later runs will bring.
constexpr const char *lengths = "sequence_lengths";
/// int64 [1]: the slot of the batch's first sequence.
constexpr const char *slot = "first_slot";
/// int64 [wanted]: the indices along `length` whose logits to compute: the last ones, in order.
constexpr const char *wanted = "logit_indices";
/// The output, float32 [batch, wanted, vocabulary].
constexpr const char *logits = "logits";
/// An optional function with the main one's ports, for runs that start their sequences.
constexpr const char *prompt_function = "prompt";
/// The function that takes nothing, and gives `StepSettings::as_arrays`.
constexpr const char *settings_function = "language_model";
} // namespace step

struct StepSettings {
  /// The cache has `slots` slots of `context` entries.
  int64_t slots = 1, context = 0;
  /// If positive, the keys of a sequence change when it grows longer than this, as with LongRoPE.
  int64_t short_context = 0;
  std::vector<int64_t> end_tokens = {};
  std::map<std::string, std::string> text_files = {};
  /// Whether the main function takes only a `length` of 1.
  bool takes_one_token = false;

  NamedArrays as_arrays() const;
  /// Throws if the program is not a language model's.
  static StepSettings of(const Program &program);
};

} // namespace sartor
