#include "runtime/engine.h"

#include "base/message.h"
#include "sartor/program.h"

namespace sartor {
namespace {

std::string port_names(const std::vector<Port> &ports) {
  std::vector<std::string> names;
  names.reserve(ports.size());
  for (const Port &port : ports) names.push_back(quote(port.name));
  return names.empty() ? "no inputs" : join(names);
}

} // namespace

const Port &find_input(const std::vector<Port> &ports, const std::string &name) {
  auto port = std::ranges::find(ports, name, &Port::name);
  if (port == ports.end()) fail("unknown input ", quote(name), ": expected ", port_names(ports));
  return *port;
}

void bind_input(const Port &port, const Array &array, Bindings &bindings) {
  const Shape &shape = port.type.shape;
  auto refuse = [&](const auto &...detail) {
    fail("input ", quote(port.name), ": expected ", port.type, ", got ", type_of(array), detail...);
  };
  if (array.dtype() != port.type.dtype || array.rank() != std::ssize(shape)) refuse();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    int64_t size = array.shape()[axis];
    if (shape[axis].is_constant()) {
      if (shape[axis] != size) refuse();
    } else if (int64_t bound = bindings.emplace(shape[axis].symbol(), size).first->second;
               bound != size) {
      refuse(", where ", shape[axis], " is already ", bound);
    }
  }
}

Bindings bind_inputs(const std::vector<Port> &ports, const NamedArrays &inputs) {
  for (const auto &[name, array] : inputs) find_input(ports, name);
  Bindings bindings;
  for (const Port &port : ports) {
    const Array *array = inputs.find(port.name);
    if (!array) fail("input ", quote(port.name), ": expected ", port.type, ", got nothing");
    bind_input(port, *array, bindings);
  }
  return bindings;
}

NamedArrays Program::run(const NamedArrays &inputs) const { return engine_->run(inputs); }
const std::vector<Port> &Program::inputs() const { return engine_->inputs; }
const std::vector<Port> &Program::outputs() const { return engine_->outputs; }
int Program::threads() const { return engine_->threads; }

} // namespace sartor
