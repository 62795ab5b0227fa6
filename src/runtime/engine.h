#pragma once

#include "base/shape.h"

namespace sartor {

/// What runs behind a `Program`: a plan, or the reference interpreter.
class Engine {
public:
  virtual ~Engine() = default;

  virtual NamedArrays run(const NamedArrays &inputs) = 0;

  std::vector<Port> inputs;
  std::vector<Port> outputs;
  int threads = 1;
};

/// Checks `array` against `port`, and binds the symbols that the port's shape names.
void bind_input(const Port &port, const Array &array, Bindings &bindings);
/// Also refuses an input that is missing or unknown.
Bindings bind_inputs(const std::vector<Port> &ports, const NamedArrays &inputs);
/// Refuses a name that no port has.
const Port &find_input(const std::vector<Port> &ports, const std::string &name);

} // namespace sartor
