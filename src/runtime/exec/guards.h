// Guards decide which compiled variant of a function may serve a run. A variant is the function
// compiled under some assumptions, such as an input's rank, and its guards record them.
#pragma once

#include "runtime/exec/inputs.h"
#include "sartor/error.h"

#include <set>

namespace sartor {

/// The conditions that a run's inputs must meet for one variant to serve it.
struct Guards {
  /// The default inputs (those that a run may leave out) that the run must pass. It must leave out
  /// the others.
  std::set<std::string> overridden;
  /// The required tensor ranks and element values, by input name; see `rank_of`.
  std::map<std::string, int64_t> ranks;
  std::map<std::string, Array> values;
  /// The required values of size expressions over the symbols of the variant's inputs.
  std::vector<std::pair<Dim, int64_t>> sizes;
  /// The variant serves only runs that break the declared shapes but fit its own engine's ports;
  /// see `relaxed_ports`.
  bool has_relaxed_inputs = false;
  /// The variant serves runs that failed a check in one of another variant's `strict_nodes`.
  bool is_lenient = false;

  // The variant checks the guards below as it runs. A run that fails one restarts on another
  // variant.

  /// Each data-dependent size that decides a rank or an axis, and the value that the variant
  /// assumes for it, in the order in which they are checked. A size has the same name in all
  /// variants.
  std::vector<std::pair<std::string, int64_t>> guesses;
  /// The source locations of the nodes whose checks ONNX Runtime does not make: that a Concat's
  /// operands agree in shape, or that an input fills a pool's window. A lenient variant accepts
  /// more shapes there.
  std::set<std::string> strict_nodes;

  /// Whether the variant is the first to try for any inputs of the declared shapes.
  bool is_empty() const {
    return overridden.empty() && ranks.empty() && values.empty() && sizes.empty() &&
           !has_relaxed_inputs && !is_lenient;
  }
  /// Whether the message of `error` names one of `strict_nodes`.
  bool is_too_strict(const Error &error) const;
  /// For example `"axes" = [0, 1] and "x" of rank 3`.
  std::string str() const;
};

/// What the failed attempts of one run have revealed about the variant that it needs.
struct Findings {
  /// A check failed in one of a variant's `strict_nodes`.
  bool needs_leniency = false;
  /// The actual values of the `Guards::guesses` that were wrong.
  Bindings sizes;
};

/// What a variant is compiled for.
struct VariantRequest {
  /// The run's inputs, including the variables. Null when compiling before any run.
  const NamedValues *inputs = nullptr;
  /// The values of the inputs' symbols.
  Bindings bindings = {};
  /// If the inputs break the declared shapes, relaxed ports that they do fit.
  std::vector<Port> relaxed_inputs = {};
  bool is_lenient = false;
  /// Values for the guessed sizes. A size that is not listed is guessed to be 0.
  Bindings guesses = {};
};

/// The rule text of the check that verifies `Guards::guesses[index]`. The check's first operand is
/// the actual size.
std::string guess_rule(size_t index);
/// The inverse of `guess_rule`; empty for any other rule.
std::optional<size_t> guess_index(std::string_view rule);

/// Thrown by an engine where the check of a guess fails.
struct WrongGuess : Error {
  WrongGuess(std::string_view source_loc, size_t index, int64_t actual);

  /// The position in `Guards::guesses`.
  size_t index;
  int64_t actual;
};

constexpr int64_t mixed_ranks = -1;
/// `mixed_ranks` for a list whose tensors differ in rank. 1 for a list or an optional that holds no
/// tensor, since a variant of any rank serves it.
int64_t rank_of(const InputValue &value);

} // namespace sartor
