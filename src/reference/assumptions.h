#pragma once

#include "runtime/conditions.h"

namespace sartor {

/// Thrown where a graph cannot be built until a run gives its inputs. It is no fault.
struct NeedsInputs : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Answers questions about one run's inputs while a variant of a function is compiled, and keeps
/// the answers: the variant then serves every run that would give the same ones.
class Assumptions {
public:
  /// Before any run: no default is overridden, and every other question throws `NeedsInputs`.
  Assumptions() = default;
  /// `inputs` must last for as long as questions are asked.
  Assumptions(const NamedValues &inputs, Bindings bindings)
      : inputs_(&inputs), bindings_(std::move(bindings)) {}

  bool has_inputs() const { return inputs_ != nullptr; }
  bool is_given(const std::string &input);
  /// The type of an input whose rank is unknown, with a symbol for each axis of a tensor.
  TensorType ranked_type(const Port &input);
  Array value_of(const std::string &input);
  /// For a size over the inputs' symbols.
  int64_t value_of(const Dim &size);

  const Conditions &answers() const { return answers_; }

private:
  const PortValue &given(const std::string &input, std::string_view what) const;

  const NamedValues *inputs_ = nullptr;
  Bindings bindings_;
  Conditions answers_;
};

} // namespace sartor
