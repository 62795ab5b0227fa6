#pragma once

#include "runtime/exec/inputs.h"
#include "sartor/error.h"

#include <set>

namespace sartor {

/// What a run's inputs must be like for one variant of a function to serve it.
struct Guards {
  /// The default inputs that the run gives. It must leave out the others.
  std::set<std::string> overridden;
  /// By input; see `rank_of`.
  std::map<std::string, int64_t> ranks;
  std::map<std::string, Array> values;
  /// Sizes over the symbols of the variant's inputs.
  std::vector<std::pair<Dim, int64_t>> sizes;
  /// It serves runs that break the declared shapes, and fit the ports of its own engine.
  bool has_relaxed_inputs = false;
  /// It serves runs that have failed a check of one of another variant's `strict_nodes`.
  bool is_lenient = false;

  // The variant checks these itself, as it runs. A run that fails them moves to another variant.

  /// The assumed value of each size that decides a rank or an axis but depends on data, by a name
  /// that is the same in all variants.
  std::vector<std::pair<std::string, int64_t>> guesses;
  /// The origins of the nodes that accept more shapes in a lenient variant.
  std::set<std::string> strict_nodes;

  /// Whether the variant is the first to try for any inputs of the declared shapes.
  bool is_empty() const {
    return overridden.empty() && ranks.empty() && values.empty() && sizes.empty() &&
           !has_relaxed_inputs && !is_lenient;
  }
  /// Whether `error` comes from one of `strict_nodes`.
  bool is_too_strict(const Error &error) const;
  /// For example `"axes" = [0, 1] and "x" of rank 3`.
  std::string str() const;
};

/// What the failed attempts of one run have shown about the variant that it needs.
struct Findings {
  bool needs_leniency = false;
  /// The true values of guesses.
  Bindings sizes;
};

/// What a variant is compiled for.
struct VariantRequest {
  /// With the variables. Null before any run.
  const NamedValues *inputs = nullptr;
  /// The values of the inputs' symbols.
  Bindings bindings = {};
  /// Where the inputs break the declared shapes, ports that they fit.
  std::vector<Port> relaxed_inputs = {};
  bool is_lenient = false;
  /// A guess that is not here is 0.
  Bindings guesses = {};
};

/// The rule of the check of entry `index` of `Guards::guesses`. The true size comes first.
std::string guess_rule(size_t index);
/// The `index` of such a rule; empty for any other rule.
std::optional<size_t> guess_index(std::string_view rule);

/// Thrown by an engine where the check of a guess fails.
struct WrongGuess : Error {
  WrongGuess(std::string_view source_loc, size_t index, int64_t actual);

  size_t index;
  int64_t actual;
};

constexpr int64_t mixed_ranks = -1;
/// 1 for a list or an optional that holds no tensor, since any rank serves it.
int64_t rank_of(const InputValue &value);

} // namespace sartor
