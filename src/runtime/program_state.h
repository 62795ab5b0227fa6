#pragma once

#include "runtime/engine.h"
#include "sartor/program.h"

#include <mutex>

namespace sartor {

/// An engine takes every variable as an input, and gives those that it assigns as outputs, under
/// their names with this in front.
constexpr std::string_view variable_prefix = "variable:";

struct CompiledFunction {
  CompiledFunction(std::string name, std::shared_ptr<Engine> engine);

  std::string name;
  std::shared_ptr<Engine> engine;
  /// The engine's ports, without the variables.
  std::vector<Port> inputs, outputs;
  bool assigns;
};

class ProgramState {
public:
  ProgramState(std::vector<CompiledFunction> functions, NamedArrays variables, int threads)
      : functions(std::move(functions)), threads(threads), variables_(std::move(variables)) {}

  const CompiledFunction &function(std::string_view name) const;
  NamedValues run(const CompiledFunction &function, const NamedValues &inputs);
  /// The arrays are shared, and are replaced but never written.
  NamedArrays variables();
  void set_variable(const std::string &name, const Array &value);

  const std::vector<CompiledFunction> functions;
  const int threads;

private:
  NamedArrays variables_;
  std::mutex variables_mutex_;
  /// Held from reading the variables to replacing them.
  std::mutex assigning_mutex_;
};

} // namespace sartor
