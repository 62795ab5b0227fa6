#pragma once

#include "sartor/array.h"
#include "sartor/dim.h"

namespace sartor {

class ProgramState;

/// The function that every graph has.
inline constexpr std::string_view main_function = "main";

/// A compiled graph. It runs at any value of its symbols, and from several threads at once. Copies
/// of a `Program` share its variables.
class SARTOR_API Program {
public:
  /// Programs come from `compile`.
  explicit Program(std::shared_ptr<ProgramState> state) : state_(std::move(state)) {}

  /// Gives the outputs in the graph's order, in arrays that the caller owns. Runs that assign to
  /// variables take turns, and one that fails changes none.
  NamedArrays run(const NamedArrays &inputs, std::string_view function = main_function) const;
  /// The same, for a function that takes or gives lists or optionals.
  NamedValues run_values(const NamedValues &inputs,
                         std::string_view function = main_function) const;

  std::vector<std::string> functions() const;
  const std::vector<Port> &inputs(std::string_view function = main_function) const;
  /// The inputs that a run may leave out.
  const std::vector<Port> &default_inputs(std::string_view function = main_function) const;
  const std::vector<Port> &outputs(std::string_view function = main_function) const;
  /// The most threads that one run uses, the caller's included.
  int threads() const;

  /// Copies of the variables' current values.
  NamedArrays variables() const;
  /// Copies `value`, which must have the variable's type and shape.
  void set_variable(const std::string &name, const Array &value);
  /// Shares code and constants with this program, and has variables of its own.
  Program clone() const;

private:
  std::shared_ptr<ProgramState> state_;
};

} // namespace sartor
