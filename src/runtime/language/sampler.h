// Picks the next token from logits. The options apply in the order of transformers': the penalty,
// the temperature, top-k, top-p and min-p.
#pragma once

#include "sartor/language_model.h"

#include <random>

namespace sartor {

/// Throws if an option is out of range.
void expect_valid(const GenerateOptions &options);

class TokenSampler {
public:
  /// `sequence` is the index in the batch, which is added to the seed.
  TokenSampler(const GenerateOptions &options, int64_t sequence);

  /// `history` holds the sequence so far. Overwrites the logits, and throws if one is NaN or all
  /// are -infinity.
  int64_t pick(std::span<float> logits, const Tokens &history);

private:
  GenerateOptions options_;
  double temperature_;
  std::mt19937_64 random_;
};

} // namespace sartor
