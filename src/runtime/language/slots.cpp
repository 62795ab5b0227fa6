#include "runtime/language/slots.h"

#include "support/integer.h"
#include "support/message.h"
#include "support/shape/shape.h"

#include <numeric>

namespace sartor {
namespace {

// A prompt is read in chunks of up to this many tokens, which bounds the memory for activations.
constexpr int64_t max_chunk_tokens = 512;
// About how many tokens of a whole prompt cost as much as one token on its own.
constexpr int64_t single_token_cost = 8;

/// The end of the chunk that starts at `first`, where the chunks up to `end` are nearly equal.
int64_t chunk_end(int64_t first, int64_t end) {
  return first + ceil_divide(end - first, ceil_divide(end - first, max_chunk_tokens));
}

} // namespace

KeyValueSlots::KeyValueSlots(Program program)
    : settings(StepSettings::of(program)),
      vocabulary(program.outputs().at(0).type.shape.at(2).value()), program_(std::move(program)),
      has_prompt_function_(contains(program_.functions(), step::prompt_function)),
      slots_(settings.slots) {}

void KeyValueSlots::expect_valid(const Tokens &tokens) const {
  if (tokens.empty()) fail("expected at least one token, got none");
  if (std::ssize(tokens) > settings.context)
    fail("expected at most ", settings.context, " tokens, which is the context, got ",
         tokens.size());
  for (int64_t token : tokens)
    if (token < 0 || token >= vocabulary)
      fail("a token id must be from 0 to ", vocabulary - 1, ", got ", token);
}

bool KeyValueSlots::is_long(const PlacedTokens &sequence) const {
  return settings.short_context > 0 && std::ssize(sequence.tokens) > settings.short_context;
}

int64_t KeyValueSlots::cached_count(const PlacedTokens &sequence, int64_t slot) const {
  const Slot &held = slots_[slot];
  if (held.start != sequence.start || held.is_long != is_long(sequence)) return 0;
  return std::ranges::mismatch(sequence.tokens, held.tokens).in1 - sequence.tokens.begin();
}

int64_t KeyValueSlots::run_end(const PlacedTokens &sequence, int64_t first) const {
  if (!settings.takes_one_token) return chunk_end(first, sequence.end());
  return has_prompt_function_ && first == sequence.start ? sequence.end() : first + 1;
}

Array KeyValueSlots::run(std::span<const PlacedTokens> sequences, int64_t first_slot, int64_t first,
                         int64_t end, int64_t wanted) {
  int64_t batch = std::ssize(sequences), length = end - first;
  Tokens tokens, positions, lengths, indices(wanted);
  Array mask = Array::zeros(DType::boolean, {batch, end});
  for (bool *row = mask.values<bool>().data(); const PlacedTokens &sequence : sequences) {
    for (int64_t position = first - sequence.start; position < end - sequence.start; ++position) {
      tokens.push_back(sequence.tokens[position]);
      positions.push_back(position);
    }
    lengths.push_back(std::ssize(sequence.tokens));
    std::fill(row + sequence.start, row + end, true);
    row += end;
  }
  std::iota(indices.begin(), indices.end(), length - wanted);
  bool is_prompt = has_prompt_function_ && std::ranges::all_of(sequences, [&](const auto &own) {
                     return own.start == first;
                   });
  // A run that fails may have written some of its keys.
  std::fill_n(slots_.begin() + first_slot, batch, Slot());
  Array logits = program_
                     .run({{step::tokens, Array::from(tokens, {batch, length})},
                           {step::positions, Array::from(positions, {batch, length})},
                           {step::mask, mask},
                           {step::lengths, Array::from(lengths)},
                           {step::slot, Array::from(Tokens{first_slot})},
                           {step::wanted, Array::from(indices)}},
                          is_prompt ? step::prompt_function : main_function)
                     .at(step::logits);
  for (int64_t i = 0; i < batch; ++i) {
    const auto &[all, start] = sequences[i];
    slots_[first_slot + i] = {{{all.begin(), all.begin() + (end - start)}, start},
                              is_long(sequences[i])};
  }
  tokens_read_ += batch * length;
  return logits;
}

Array KeyValueSlots::read_rest(const PlacedTokens &sequence, int64_t slot) {
  int64_t end = sequence.end();
  // The last token is read even if it is cached, for its logits.
  int64_t first = std::min(sequence.start + cached_count(sequence, slot), end - 1);
  if (has_prompt_function_ &&
      end - first > std::max(single_token_cost, std::ssize(sequence.tokens) / single_token_cost))
    first = sequence.start;
  while (true) {
    int64_t next = run_end(sequence, first);
    Array logits = run({&sequence, 1}, slot, first, next, next == end ? 1 : 0);
    if (next == end) return logits.reshaped({vocabulary});
    first = next;
  }
}

std::vector<Array> KeyValueSlots::last_logits(std::span<const PlacedTokens> sequences,
                                              int64_t first_slot) {
  std::scoped_lock lock(mutex_);
  auto lacks_only_last = [&](int64_t i) {
    return cached_count(sequences[i], first_slot + i) + 1 >= std::ssize(sequences[i].tokens);
  };
  std::vector<Array> rows;
  for (int64_t first = 0; first < std::ssize(sequences); first = std::ssize(rows)) {
    int64_t end = first;
    while (end < std::ssize(sequences) && lacks_only_last(end)) ++end;
    if (end == first) {
      rows.push_back(read_rest(sequences[first], first_slot + first));
      continue;
    }
    int64_t keys = sequences[first].end();
    auto logits = std::make_shared<Array>(
        run(sequences.subspan(first, end - first), first_slot + first, keys - 1, keys, 1));
    for (int64_t i = 0; i < end - first; ++i)
      rows.push_back(Array::view(DType::float32, {vocabulary},
                                 &logits->values<float>()[i * vocabulary], logits));
  }
  return rows;
}

Array KeyValueSlots::all_logits(const Tokens &tokens) {
  expect_valid(tokens);
  std::scoped_lock lock(mutex_);
  PlacedTokens sequence{tokens};
  Array all = Array::empty(DType::float32, {sequence.end(), vocabulary});
  for (int64_t first = 0, end = 0; first < sequence.end(); first = end) {
    end = run_end(sequence, first);
    Array logits = run({&sequence, 1}, 0, first, end, end - first);
    std::ranges::copy(logits.values<float>(), &all.values<float>()[first * vocabulary]);
  }
  return all;
}

Program KeyValueSlots::empty_program() {
  std::scoped_lock lock(mutex_);
  Program copy = program_.clone();
  copy.reset_state();
  return copy;
}

int64_t KeyValueSlots::tokens_read() {
  std::scoped_lock lock(mutex_);
  return tokens_read_;
}

} // namespace sartor
