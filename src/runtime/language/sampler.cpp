#include "runtime/language/sampler.h"

#include "support/message.h"

#include <array>
#include <bit>
#include <cfloat>
#include <cmath>
#include <numbers>

namespace sartor {
namespace {

// Tokens below e^-30 of the likeliest add up to less than float32 can resolve.
constexpr float min_log_probability = -30;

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

struct Candidate {
  /// Relative to the likeliest token.
  float probability;
  int32_t token;
};

/// Has no branch, which for sampled tokens would be unpredictable.
void keep_if(std::vector<Candidate> &candidates, const auto &is_kept) {
  size_t count = 0;
  for (Candidate candidate : candidates) {
    candidates[count] = candidate;
    count += is_kept(candidate);
  }
  candidates.resize(count);
}

/// e^x for x from `min_log_probability` to 0, to 3e-6. Unlike `std::exp`, it vectorises.
float probability_of(float x) {
  // Adding this rounds to an integer, and leaves that in the lowest bits as a biased exponent.
  constexpr float rounder = 0x1.8p23F + 127;
  float shifted = x * std::numbers::log2e_v<float> + rounder;
  float r = x - (shifted - rounder) * std::numbers::ln2_v<float>;
  float series = 1 + r * (1 + r * (1.F / 2 + r * (1.F / 6 + r * (1.F / 24 + r * (1.F / 120)))));
  return series * std::bit_cast<float>(std::bit_cast<uint32_t>(shifted) << 23);
}

/// In the order of their tokens.
std::vector<Candidate> candidates_of(std::span<const float> logits, float largest,
                                     double temperature) {
  auto factor = static_cast<float>(std::min<double>(1 / temperature, FLT_MAX));
  std::vector<Candidate> kept(logits.size());
  for (size_t i = 0; i < logits.size(); ++i) {
    float exponent = (logits[i] - largest) * factor, probability = probability_of(exponent);
    kept[i] = {exponent >= min_log_probability ? probability : 0, static_cast<int32_t>(i)};
  }
  keep_if(kept, [](const Candidate &each) { return each.probability > 0; });
  return kept;
}

double total_of(const std::vector<Candidate> &candidates) {
  double total = 0;
  for (const Candidate &candidate : candidates) total += candidate.probability;
  return total;
}

/// Keeps the fewest of the likeliest candidates whose `weight`s add up to `limit`, and at least
/// one. Sorting a flat distribution would take as long as a small model's step, so a histogram
/// finds the range of probabilities in which the cut lies, and only that is sorted.
void keep_likeliest(std::vector<Candidate> &candidates, std::span<const float> logits, double limit,
                    const auto &weight) {
  constexpr int dropped_bits = 19; // Leaves 16 buckets for each power of two.
  constexpr int32_t buckets = (std::bit_cast<int32_t>(1.F) >> dropped_bits) + 1;
  auto bucket_of = [](const Candidate &candidate) {
    return std::bit_cast<int32_t>(candidate.probability) >> dropped_bits;
  };
  std::vector<double> weights(buckets);
  for (const Candidate &each : candidates) weights[bucket_of(each)] += weight(each.probability);
  int32_t cut = buckets - 1;
  for (; cut > 0 && weights[cut] < limit; --cut) limit -= weights[cut];
  std::vector<Candidate> border;
  for (const Candidate &each : candidates)
    if (bucket_of(each) == cut) border.push_back(each);
  keep_if(candidates, [&](const Candidate &each) { return bucket_of(each) > cut; });
  // Ties go by the token, so that a seed gives the same tokens with every standard library.
  std::ranges::sort(border, [&](const Candidate &a, const Candidate &b) {
    return std::pair(logits[b.token], a.token) < std::pair(logits[a.token], b.token);
  });
  for (const Candidate &each : border) {
    candidates.push_back(each);
    if (limit -= weight(each.probability); limit <= 0) break;
  }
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

int64_t TokenSampler::pick(std::span<float> logits, const Tokens &history) {
  if (options_.repetition_penalty != 1) penalize(logits, history, options_.repetition_penalty);
  float largest = largest_logit(logits);
  if (!std::isfinite(largest)) fail("expected finite logits from the model, got ", largest);
  int64_t likeliest = std::ranges::find(logits, largest) - logits.begin();
  if (temperature_ == 0) return likeliest;
  std::vector<Candidate> kept = candidates_of(logits, largest, temperature_);
  if (options_.top_k > 0)
    keep_likeliest(kept, logits, static_cast<double>(options_.top_k), [](float) { return 1; });
  if (options_.top_p < 1)
    keep_likeliest(kept, logits, options_.top_p * total_of(kept), std::identity());
  if (options_.min_p > 0)
    std::erase_if(kept, [&](const Candidate &each) { return each.probability < options_.min_p; });
  double left = std::ldexp(static_cast<double>(random_() >> 11), -53) * total_of(kept);
  for (const Candidate &candidate : kept)
    if (left -= candidate.probability; left < 0) return candidate.token;
  return likeliest;
}

} // namespace sartor
