// The logits processors of the generation ops.
#include "import/onnx/microsoft/generation.h"

namespace sartor::onnx::microsoft {
namespace {

/// Finite, as in ONNX Runtime, so that a row in which every token is banned still has an order.
constexpr double banned_score = std::numeric_limits<float>::lowest();
/// The first timestamp is at most one second in, at 20 ms each.
constexpr int64_t max_initial_timestamp = 50;

Tensor is_one_of(const Tensor &tokens, const Ints &ids) {
  Tensor found = equal(tokens, ids[0]);
  for (size_t i = 1; i < ids.size(); ++i) found = logical_or(found, equal(tokens, ids[i]));
  return found;
}

/// The tokens that would break the order of Whisper's timestamps: after the first they come in
/// pairs, and they never decrease.
Tensor breaks_timestamp_order(const Tensor &tokens, const Tensor &sequences, int64_t eos,
                              const LogitsProcessors::Timestamps &ids) {
  Tensor places = positions_along(sequences, 1);
  Tensor is_stamp = greater_equal(sequences, ids.first_timestamp);
  auto has_stamp = [&](const Tensor &at) { return any(logical_and(is_stamp, at), 1, true); };
  Dim last = sequences.dim(1) - 1;
  Tensor has_begun = has_stamp(less(places, last)), ends_in_stamp = has_stamp(equal(places, last));
  Tensor follows_text = logical_and(has_begun, logical_not(has_stamp(equal(places, last - 1))));
  Tensor is_pair_open = logical_and(ends_in_stamp, follows_text);
  // Without any timestamp this is a text token, which rules none out.
  Tensor latest = take_along_axis(sequences, max(where(is_stamp, places, 0), 1, true), 1);
  Tensor earliest = astype(where(is_pair_open, latest, latest + 1), DType::int64);

  Tensor is_bad_stamp = logical_or(
      logical_or(less(tokens, earliest), logical_and(ends_in_stamp, logical_not(follows_text))),
      logical_and(logical_not(has_begun),
                  greater(tokens, ids.first_timestamp + max_initial_timestamp)));
  Tensor is_bad_text = logical_or(logical_and(is_pair_open, less(tokens, eos)),
                                  logical_and(has_begun, is_one_of(tokens, ids.prompt_only)));
  return logical_or(logical_or(is_bad_text, is_one_of(tokens, ids.suppressed)),
                    logical_and(is_bad_stamp, greater_equal(tokens, ids.first_timestamp)));
}

Tensor with_timestamp_rules(const Tensor &scores, const Tensor &sequences, int64_t eos,
                            const LogitsProcessors::Timestamps &ids) {
  Tensor tokens = positions_along(scores, 1), is_text = less(tokens, ids.first_timestamp);
  Tensor ruled = where(breaks_timestamp_order(tokens, sequences, eos, ids), banned_score, scores);
  // A timestamp must come where all of them together are likelier than any other token.
  Tensor needs_stamp = greater(logsumexp(where(is_text, banned_score, ruled), 1, true),
                               max(where(is_text, ruled, banned_score), 1, true));
  ruled = where(logical_and(needs_stamp, is_text), banned_score, ruled);
  return where(ids.is_enabled, ruled, scores);
}

} // namespace

LogitsProcessors::LogitsProcessors(Node &n, size_t penalty_index, const Tensor &logits,
                                   const Dim &beams)
    : eos(at_least(n, "eos_token_id", 0)), ngram_size(n.integer("no_repeat_ngram_size", 0)),
      repetition_penalty(wide(optional_scalar(n, penalty_index))),
      min_length(optional_scalar(n, 2)) {
  if (repetition_penalty) {
    Tensor sign = astype(greater(repetition_penalty, 0), DType::int64);
    n.require({Relation::equal, 1, n.sizes_of(reshape(sign, {1}))[0],
               "repetition_penalty must be above 0: expected the sign {}, got {} or less"});
  }
  if (Tensor mask = n.optional_input(penalty_index + 1))
    vocab_mask = with_checked_shape("vocab_mask", mask, {logits.dim(1)});
  if (Tensor mask = n.optional_input(penalty_index + 2))
    prefix_vocab_mask = repeat_for_beams(
        with_checked_shape("prefix_vocab_mask", mask, {n.input(0).dim(0), logits.dim(1)}), beams);
}

Tensor LogitsProcessors::apply(Tensor scores, const Tensor &sequences, bool is_first_step) const {
  if (repetition_penalty) {
    Tensor seen = take_along_axis(scores, sequences, 1);
    seen = where(less(seen, 0), seen * repetition_penalty, seen / repetition_penalty);
    scores = scatter_along_axis(scores, sequences, seen, 1);
  }
  if (ngram_size > 0)
    scores = conform_to(ban_repeated_ngrams(sequences, scores, ngram_size, banned_score),
                        scores.shape());
  auto ban = [&](const Tensor &is_banned) { scores = where(is_banned, banned_score, scores); };
  if (vocab_mask) ban(equal(vocab_mask, 0));
  if (prefix_vocab_mask && is_first_step) ban(equal(prefix_vocab_mask, 0));
  if (min_length)
    ban(logical_and(equal(positions_along(scores, 1), eos), greater(min_length, sequences.dim(1))));
  if (temperature) scores = scores / where(greater(temperature, 0), temperature, 1);
  if (presence_penalties) scores = scores - presence_penalties;
  return timestamps ? with_timestamp_rules(scores, sequences, eos, *timestamps) : scores;
}

Tensor filter_top_p(Node &n, const Tensor &scores) {
  double top_p = n.real("top_p", 0);
  int64_t min_kept = std::max<int64_t>(n.integer("min_tokens_to_keep", 0), 1);
  // The custom rule sums from the likeliest token down, and knows no min_tokens_to_keep.
  bool is_custom = n.flag("custom");
  double filter_value = n.real("filter_value", -1e20);
  if (top_p >= 1) return scores;
  Tensor order = argsort(scores, 1, is_custom), sorted = take_along_axis(scores, order, 1);
  Tensor mass = cumsum(softmax(sorted), 1, is_custom);
  Tensor is_filtered = is_custom
                           ? greater(mass, top_p)
                           : logical_and(less_equal(mass, 1 - top_p),
                                         less(positions_along(mass, 1), mass.dim(1) - min_kept));
  return scatter_along_axis(scores, order, where(is_filtered, filter_value, sorted), 1);
}

} // namespace sartor::onnx::microsoft
