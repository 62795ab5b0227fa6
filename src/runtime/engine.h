#pragma once

#include "base/shape.h"

namespace sartor {

/// What runs one function of a `Program`: a plan, the reference interpreter, or a set of variants.
class Engine {
public:
  virtual ~Engine() = default;

  virtual NamedValues run(const NamedValues &inputs) = 0;

  std::vector<Port> inputs;
  std::vector<Port> default_inputs;
  std::vector<Port> outputs;
};

struct BoundInputs {
  /// In the order of the ports.
  std::vector<const PortValue *> values;
  Bindings bindings;
};

/// Checks `value` against `port`, and binds the symbols that the port's shape names.
void bind_input(const Port &port, const PortValue &value, Bindings &bindings);
/// Also refuses an input that is missing or unknown. An optional that is missing holds nothing.
BoundInputs bind_inputs(const std::vector<Port> &ports, const NamedValues &inputs);
/// Refuses a name that no port has.
const Port &find_input(const std::vector<Port> &ports, const std::string &name);
/// Null where there is no such value.
const PortValue *find_value(const NamedValues &values, std::string_view name);

/// Sets what a long loop calls now and then. It stops the run by throwing.
void set_interrupt_check(void (*check)());
/// Called in each turn of a loop.
void poll_interrupt();

} // namespace sartor
