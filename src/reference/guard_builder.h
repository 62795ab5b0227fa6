// Collects the guards of a variant while it is compiled. A variant is one compiled form of a
// function, and its guards are the conditions under which a run may use it (see
// runtime/exec/guards.h).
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
  /// Gives a graph with the same inputs and outputs, in which the model is a `deferred` op.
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
  /// The input's type in `VariantRequest::relaxed_inputs` if that is ranked, or else its declared
  /// type.
  TensorType relaxed_type(const Port &input) const;
  /// Whether the run overrides this default input.
  bool is_given(const std::string &input);
  /// For an input of unknown rank: its type at the run's rank, with a symbol for each axis of a
  /// tensor. A list whose tensors differ in rank stays unranked.
  TensorType ranked_type(const Port &input);
  /// A copy of the run's value of a tensor input. Throws if its elements are on a GPU.
  Array value_of(const std::string &input);
  /// The run's value of a size over the inputs' symbols. A constant needs no run and no guard.
  int64_t value_of(const Dim &size);
  /// Guesses a data-dependent size: the value that an earlier attempt at the run found under
  /// `name`, or else 0. Returns the check, with the guess as its `b`, which the caller must add to
  /// the graph. A run that fails it restarts on a variant with the true value. Throws `NeedsInputs`
  /// unless this was made from a `VariantRequest`.
  Requirement guess(const std::string &name, const Dim &size);
  /// How often `guess` has been called.
  int64_t guess_count() const { return guess_count_; }
  /// Whether the node at `source_loc` should accept more shapes, at the cost of slower code. If
  /// not, the node is recorded as strict, and a run that fails its checks restarts on a lenient
  /// variant.
  bool is_lenient(const std::string &source_loc);

  /// The guards recorded so far.
  const Guards &answers() const { return answers_; }

private:
  const PortValue &given(const std::string &input, std::string_view what) const;

  VariantRequest request_;
  bool may_guess_ = false;
  int64_t guess_count_ = 0;
  Guards answers_;
};

} // namespace sartor
