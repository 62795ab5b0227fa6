#pragma once

#include "runtime/exec/guards.h"
#include "sartor/graph.h"
#include "support/io/mapped_file.h"
#include "support/shape/requirement.h"

#include <functional>

namespace sartor {

/// Thrown where a graph cannot be built until a run gives its inputs. It is no fault.
struct NeedsInputs : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// What `source_of` holds for a model that can be imported again, for runs that break its rules.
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

/// Answers questions about one run's inputs while a variant of a function is compiled, and keeps
/// the answers: the variant then serves every run that would give the same ones.
class GuardBuilder {
public:
  /// Before any run: no default is overridden, and every other question throws `NeedsInputs`.
  GuardBuilder() = default;
  /// `inputs` must last for as long as questions are asked.
  GuardBuilder(const NamedValues &inputs, Bindings bindings)
      : request_{&inputs, std::move(bindings)} {}
  /// For a variant of a program. Only such a one can guess, since a run must be able to leave it.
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
  /// For a size that depends on data: a value, and the check that each run must make of it.
  Requirement guess(const std::string &name, const Dim &size);
  /// How often `guess` has been called.
  int64_t guess_count() const { return guess_count_; }
  /// Whether the node of that origin is to accept more shapes, at the cost of slower code.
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
