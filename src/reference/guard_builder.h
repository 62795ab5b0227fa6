// Collects the guards of a variant (see runtime/exec/guards.h) while it is compiled.
#pragma once

#include "runtime/exec/guards.h"
#include "sartor/graph.h"
#include "support/io/mapped_file.h"
#include "support/shape/requirement.h"

#include <functional>

namespace sartor {

/// Thrown if a graph cannot be built until a run supplies its inputs. It is not a user error.
struct NeedsInputs : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// What `source_of` holds for a model that can be imported again with looser rules, for runs that
/// break its declared shapes or fail a strict check.
struct RelaxableModel {
  /// Gives a graph with the same ports, in which the model is a `deferred` op.
  std::function<Graph()> deferred;
  /// Whether an input is a scalar, or two axes of the inputs share a symbol.
  bool has_relaxable_inputs = false;
  /// As in `Guards`, for the graph that holds this.
  std::set<std::string> strict_nodes = {};
  /// The mapped files that `deferred` reads again.
  MappedFiles files = {};
};

/// Answers the compiler's queries about one run's inputs, and records each answer as a guard. The
/// variant then serves every run that would give the same answers.
class GuardBuilder {
public:
  /// For compiling before any run: no default input is overridden, and every other query throws
  /// `NeedsInputs`.
  GuardBuilder() = default;
  /// `inputs` must outlive all queries.
  GuardBuilder(const NamedValues &inputs, Bindings bindings)
      : request_{&inputs, std::move(bindings)} {}
  /// For a variant of a program. Only this form allows `guess`, since a run must be able to restart
  /// on another variant.
  explicit GuardBuilder(VariantRequest request);

  bool has_inputs() const { return request_.inputs != nullptr; }
  /// The type that the variant gives an input.
  TensorType relaxed_type(const Port &input) const;
  bool is_given(const std::string &input);
  /// The type of an input whose rank is unknown, with a symbol for each axis of a tensor.
  TensorType ranked_type(const Port &input);
  Array value_of(const std::string &input);
  /// For a size over the inputs' symbols.
  int64_t value_of(const Dim &size);
  /// Guesses a data-dependent size. Returns the run-time check of the guess, whose `b` is the
  /// value.
  Requirement guess(const std::string &name, const Dim &size);
  /// How often `guess` has been called.
  int64_t guess_count() const { return guess_count_; }
  /// Whether the node at `source_loc` should accept more shapes, at the cost of slower code.
  bool is_lenient(const std::string &source_loc);

  const Guards &answers() const { return answers_; }

private:
  const PortValue &given(const std::string &input, std::string_view what) const;

  VariantRequest request_;
  bool may_guess_ = false;
  int64_t guess_count_ = 0;
  Guards answers_;
};

} // namespace sartor
