// The frequencies of rotary position embedding, and the ways to stretch them to a longer context.
#include "import/decoder/families.h"

#include "support/message.h"

#include <cmath>
#include <numbers>

namespace sartor::decoder {
namespace {

constexpr double full_turn = 2 * std::numbers::pi;
using Frequencies = std::vector<double>;

void expect_known_parameters(const Options &parameters) {
  constexpr std::string_view known[] = {"rope_type",        "type",
                                        "rope_theta",       "partial_rotary_factor",
                                        "factor",           "original_max_position_embeddings",
                                        "low_freq_factor",  "high_freq_factor",
                                        "attention_factor", "beta_fast",
                                        "beta_slow",        "mscale",
                                        "mscale_all_dim",   "truncate",
                                        "short_factor",     "long_factor",
                                        "finetuned"};
  for (const auto &[name, value] : parameters.values.items())
    if (!value.is_null() && !contains(std::span(known), name))
      fail("a RoPE parameter must be one of ", join(known), ", got ", quote(name));
}

/// Moves each frequency from its own value, at a `share` of 0, to that over `factor`, at 1.
Frequencies slowed(Frequencies frequencies, double factor,
                   const std::function<double(int64_t pair)> &share) {
  for (int64_t i = 0; i < std::ssize(frequencies); ++i)
    frequencies[i] *= std::lerp(1.0, 1 / factor, std::clamp(share(i), 0.0, 1.0));
  return frequencies;
}

Frequencies divided(Frequencies frequencies, const Options &parameters, const std::string &name) {
  const Json &divisors = parameters.list(name, std::ssize(frequencies));
  for (size_t i = 0; i < frequencies.size(); ++i) {
    if (!divisors[i].is_number() || !(divisors[i].get<double>() > 0))
      parameters.refuse(name, "positive numbers");
    frequencies[i] /= divisors[i].get<double>();
  }
  return frequencies;
}

/// YaRN slows the pairs that turn too few times within the original context.
Frequencies yarn_frequencies(const Frequencies &frequencies, const Options &parameters,
                             double original, double factor) {
  auto pairs = static_cast<double>(frequencies.size());
  auto pair_with_turns = [&](double turns) {
    return pairs * std::log(original / (turns * full_turn)) /
           std::log(parameters.real("rope_theta"));
  };
  double first = pair_with_turns(parameters.real("beta_fast", 32));
  double last = pair_with_turns(parameters.real("beta_slow", 1));
  if (parameters.flag("truncate", true)) first = std::floor(first), last = std::ceil(last);
  first = std::max(first, 0.0);
  last = std::min(last, 2 * pairs - 1);
  double span = last == first ? 1e-3 : last - first;
  return slowed(frequencies, factor,
                [&](int64_t pair) { return (static_cast<double>(pair) - first) / span; });
}

double yarn_magnitude(const Options &parameters, double factor) {
  auto magnitude = [&](double weight) {
    return 1 + 0.1 * weight * std::log(std::max(factor, 1.0));
  };
  if (!parameters.has("mscale") || !parameters.has("mscale_all_dim")) return magnitude(1);
  return magnitude(parameters.real("mscale")) / magnitude(parameters.real("mscale_all_dim"));
}

std::vector<float> as_floats(const Frequencies &frequencies) {
  for (double frequency : frequencies)
    if (!(frequency <= std::numeric_limits<float>::max()))
      fail("RoPE's parameters must give finite frequencies, got ", frequency);
  return {frequencies.begin(), frequencies.end()};
}

} // namespace

void divide_frequencies(Rope &rope, const Options &lists, const std::string &name) {
  rope.frequencies =
      as_floats(divided({rope.frequencies.begin(), rope.frequencies.end()}, lists, name));
}

Rope make_rope(const Options &parameters, Model &model) {
  expect_known_parameters(parameters);
  double share = parameters.real("partial_rotary_factor");
  auto size = static_cast<int64_t>(static_cast<double>(model.head_size) * std::min(share, 2.0));
  if (size < 2 || size > model.head_size || size % 2 != 0)
    fail("RoPE must turn an even number of a head's ", model.head_size, " elements, got ", size);
  Frequencies plain;
  for (int64_t i = 0; i < size; i += 2)
    plain.push_back(std::pow(parameters.real("rope_theta"),
                             -static_cast<double>(i) / static_cast<double>(size)));

  std::string key = parameters.has("rope_type") ? "rope_type" : "type";
  std::string type = parameters.has(key) ? parameters.text(key) : "default";
  auto context = static_cast<double>(model.context);
  double original = parameters.real("original_max_position_embeddings", context);
  double factor = parameters.real("factor", context / original);
  // Dynamic scaling starts only past the trained context.
  if (type == "dynamic") model.is_context_strict = true;
  if (type == "default" || type == "dynamic") return {as_floats(plain)};
  if (type == "linear")
    return {as_floats(slowed(plain, parameters.real("factor"), [](int64_t) { return 1; }))};
  if (type == "llama3") {
    double low = parameters.real("low_freq_factor"), high = parameters.real("high_freq_factor");
    return {as_floats(slowed(plain, parameters.real("factor"), [&](int64_t pair) {
      return (high - original * plain[pair] / full_turn) / std::max(high - low, 1e-30);
    }))};
  }
  // Early Phi-3 configs call LongRoPE "su" or "yarn".
  if (type == "longrope" || type == "su" || (type == "yarn" && parameters.has("long_factor"))) {
    model.short_context = parameters.size("original_max_position_embeddings", 2);
    double magnitude = std::sqrt(1 + std::log(std::max(factor, 1.0)) / std::log(original));
    return {as_floats(divided(plain, parameters, "short_factor")),
            as_floats(divided(plain, parameters, "long_factor")),
            parameters.real("attention_factor", magnitude)};
  }
  if (type != "yarn") parameters.refuse(key, "default, linear, dynamic, llama3, longrope or yarn");
  return {as_floats(yarn_frequencies(plain, parameters, original, factor)),
          {},
          parameters.real("attention_factor", yarn_magnitude(parameters, factor))};
}

} // namespace sartor::decoder
