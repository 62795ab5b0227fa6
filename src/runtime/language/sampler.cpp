#include "runtime/language/sampler.h"

#include "support/message.h"

#include <array>
#include <cmath>

namespace sartor {
namespace {

// Tokens below e^-30 of the likeliest add up to less than float32 can resolve.
constexpr double min_log_probability = -30;

/// NaN if any is. Independent lanes let the compiler vectorise it.
float largest_logit(std::span<const float> logits) {
  constexpr size_t lanes = 16;
  std::array<float, lanes> largest;
  largest.fill(-INFINITY);
  std::array<int32_t, lanes> has_nan{};
  auto add = [&](size_t lane, float logit) {
    largest[lane] = largest[lane] < logit ? logit : largest[lane];
    has_nan[lane] |= std::isnan(logit);
  };
  size_t whole = logits.size() / lanes * lanes;
  for (size_t first = 0; first < whole; first += lanes)
    for (size_t lane = 0; lane < lanes; ++lane) add(lane, logits[first + lane]);
  for (float logit : logits.subspan(whole)) add(0, logit);
  return std::ranges::max(has_nan) != 0 ? NAN : std::ranges::max(largest);
}

void penalize(std::span<float> logits, Tokens tokens, double penalty) {
  std::ranges::sort(tokens);
  tokens.erase(std::ranges::unique(tokens).begin(), tokens.end());
  for (int64_t token : tokens)
    logits[token] = static_cast<float>(logits[token] * (logits[token] > 0 ? 1 / penalty : penalty));
}

} // namespace

void expect_valid(const GenerateOptions &options) {
  auto expect = [](bool holds, std::string_view rule, auto value) {
    if (!holds) fail(rule, ", got ", value);
  };
  int64_t max_tokens = options.max_tokens.value_or(0);
  double temperature = options.temperature.value_or(0), penalty = options.repetition_penalty;
  expect(max_tokens >= 0, "max_tokens must be 0 or more", max_tokens);
  expect(temperature >= 0 && std::isfinite(temperature), "temperature must be 0 or more",
         temperature);
  expect(options.top_k >= 0, "top_k must be 0 or more", options.top_k);
  expect(options.top_p >= 0 && options.top_p <= 1, "top_p must be from 0 to 1", options.top_p);
  expect(options.min_p >= 0 && options.min_p <= 1, "min_p must be from 0 to 1", options.min_p);
  expect(penalty > 0 && std::isfinite(penalty), "repetition_penalty must be above 0", penalty);
}

TokenSampler::TokenSampler(const GenerateOptions &options, int64_t sequence)
    : options_(options),
      temperature_(options.temperature.value_or(
          options.top_k > 0 || options.top_p < 1 || options.min_p > 0 || options.seed ? 1 : 0)),
      random_(options.seed ? *options.seed + sequence : std::random_device()()) {}

std::vector<TokenSampler::Candidate> TokenSampler::candidates(std::span<const float> logits,
                                                              float largest) const {
  std::vector<Candidate> kept;
  for (int32_t token = 0; token < std::ssize(logits); ++token)
    if (double exponent = (logits[token] - largest) / temperature_; exponent >= min_log_probability)
      kept.push_back({std::exp(static_cast<float>(exponent)), token});
  // Ties go by the token, so that a seed gives the same tokens with every standard library.
  auto is_likelier = [&](const Candidate &a, const Candidate &b) {
    return std::pair(logits[b.token], a.token) < std::pair(logits[a.token], b.token);
  };
  if (options_.top_k > 0 && options_.top_k < std::ssize(kept)) {
    std::ranges::partial_sort(kept, kept.begin() + options_.top_k, is_likelier);
    kept.resize(options_.top_k);
  }
  if (options_.top_p < 1) {
    double total = 0;
    for (const Candidate &candidate : kept) total += candidate.probability;
    // The tokens below this floor cannot add up to 1 - top_p, so they need no sorting.
    double floor = std::min((1 - options_.top_p) * total / static_cast<double>(kept.size()), 1.0);
    std::erase_if(kept, [&](const Candidate &candidate) { return candidate.probability < floor; });
    std::ranges::sort(kept, is_likelier);
    size_t count = 1;
    for (double sum = kept[0].probability; count < kept.size() && sum < options_.top_p * total;)
      sum += kept[count++].probability;
    kept.resize(count);
  }
  std::erase_if(kept,
                [&](const Candidate &candidate) { return candidate.probability < options_.min_p; });
  return kept;
}

int64_t TokenSampler::pick(std::span<float> logits, const Tokens &history) {
  if (options_.repetition_penalty != 1) penalize(logits, history, options_.repetition_penalty);
  float largest = largest_logit(logits);
  if (!std::isfinite(largest)) fail("expected finite logits from the model, got ", largest);
  if (temperature_ == 0) return std::ranges::find(logits, largest) - logits.begin();
  std::vector<Candidate> kept = candidates(logits, largest);
  double total = 0;
  for (const Candidate &candidate : kept) total += candidate.probability;
  double left = std::ldexp(static_cast<double>(random_() >> 11), -53) * total;
  for (const Candidate &candidate : kept)
    if (left -= candidate.probability; left < 0) return candidate.token;
  return kept.back().token;
}

} // namespace sartor
