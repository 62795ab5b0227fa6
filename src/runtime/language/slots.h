// Runs a step program (step_program.h), and tracks what each slot of its cache holds.
#pragma once

#include "runtime/language/step_program.h"
#include "sartor/language_model.h"

#include <mutex>

namespace sartor {

/// A sequence, and the index in its slot at which it starts.
struct PlacedTokens {
  Tokens tokens;
  int64_t start = 0;

  int64_t end() const { return start + std::ssize(tokens); }
};

/// Thread-safe. Each call first reads whatever its sequences lack in the cache, so callers may
/// displace each other's sequences.
class KeyValueSlots {
public:
  explicit KeyValueSlots(Program program);

  /// Throws unless there are tokens, each is in the vocabulary, and they fit the context.
  void expect_valid(const Tokens &tokens) const;

  /// The logits after each sequence's last token, [vocabulary] each. The sequences must end at the
  /// same index, and take the slots from `first_slot` on.
  std::vector<Array> last_logits(std::span<const PlacedTokens> sequences, int64_t first_slot);
  Array all_logits(const Tokens &tokens);

  /// A program with the same code and an empty cache.
  Program empty_program();
  int64_t tokens_read();

  const StepSettings settings;
  const int64_t vocabulary;

private:
  struct Slot : PlacedTokens {
    bool is_long = false;
  };

  bool is_long(const PlacedTokens &sequence) const;
  /// How many of the sequence's first tokens the slot holds.
  int64_t cached_count(const PlacedTokens &sequence, int64_t slot) const;
  /// Where the run that reads the sequence from the index `first` on ends.
  int64_t run_end(const PlacedTokens &sequence, int64_t first) const;
  /// Runs the tokens at the indices [first, end) of the slots, and gives the logits of the last
  /// `wanted` of them.
  Array run(std::span<const PlacedTokens> sequences, int64_t first_slot, int64_t first, int64_t end,
            int64_t wanted);
  Array read_rest(const PlacedTokens &sequence, int64_t slot);

  std::mutex mutex_;
  Program program_;
  bool has_prompt_function_;
  std::vector<Slot> slots_;
  int64_t tokens_read_ = 0;
};

} // namespace sartor
