#include "runtime/engine.h"

#include "base/message.h"
#include "runtime/program_state.h"

#include <atomic>
#include <chrono>

namespace sartor {
namespace {

std::atomic<void (*)()> interrupt_check = nullptr;

std::string port_names(const std::vector<Port> &ports) {
  std::vector<std::string> names;
  for (const Port &port : ports)
    if (!port.name.starts_with(variable_prefix)) names.push_back(quote(port.name));
  return names.empty() ? "no inputs" : join(names);
}

/// What is wrong besides the type, which may be nothing; empty where `array` fits.
std::optional<std::string> misfit(const Port &port, const Array &array, Bindings &bindings) {
  const Shape &shape = port.type.shape;
  if (array.dtype() != port.type.dtype) return "";
  if (!port.type.is_ranked()) {
    for (int64_t axis = 0; port.type.is_tensor() && axis < array.rank(); ++axis)
      bindings[axis_symbol(port.name, axis)] = array.shape()[axis];
    return std::nullopt;
  }
  if (array.rank() != std::ssize(shape)) return "";
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    int64_t size = array.shape()[axis];
    if (shape[axis].is_constant()) {
      if (shape[axis] != size && shape[axis] != varying_size) return "";
    } else if (int64_t bound = bindings.emplace(shape[axis].symbol(), size).first->second;
               bound != size) {
      return message(", where ", shape[axis], " is already ", bound);
    }
  }
  return std::nullopt;
}

} // namespace

const Port &find_input(const std::vector<Port> &ports, const std::string &name) {
  auto port = std::ranges::find(ports, name, &Port::name);
  if (port == ports.end()) fail("unknown input ", quote(name), ": expected ", port_names(ports));
  return *port;
}

const PortValue *find_value(const NamedValues &values, std::string_view name) {
  auto entry = std::ranges::find(values, name, &NamedValues::value_type::first);
  return entry == values.end() ? nullptr : &entry->second;
}

void bind_input(const Port &port, const PortValue &value, Bindings &bindings) {
  auto refuse = [&](const auto &...actual) {
    fail("input ", quote(port.name), ": expected ", port.type, ", got ", actual...);
  };
  if (const auto *array = std::get_if<Array>(&value)) {
    if (auto detail = port.type.is_list() ? "" : misfit(port, *array, bindings))
      refuse(type_of(*array), *detail);
  } else if (const auto *list = std::get_if<std::vector<Array>>(&value)) {
    if (!port.type.is_list()) refuse("a list");
    for (const Array &element : *list)
      if (misfit(port, element, bindings)) refuse("a list that holds ", type_of(element));
  } else if (!port.type.is_optional()) {
    refuse("nothing");
  }
}

BoundInputs bind_inputs(const std::vector<Port> &ports, const NamedValues &inputs) {
  static const PortValue nothing;
  BoundInputs bound{std::vector(ports.size(), &nothing), {}};
  for (const auto &[name, value] : inputs) {
    const PortValue *&slot = bound.values[&find_input(ports, name) - ports.data()];
    if (slot != &nothing) fail("expected each input once, got ", quote(name), " again");
    slot = &value;
  }
  for (size_t i = 0; i < ports.size(); ++i) bind_input(ports[i], *bound.values[i], bound.bindings);
  return bound;
}

void set_interrupt_check(void (*check)()) { interrupt_check = check; }

void poll_interrupt() {
  using Clock = std::chrono::steady_clock;
  thread_local Clock::time_point next;
  void (*check)() = interrupt_check;
  if (!check || Clock::now() < next) return;
  next = Clock::now() + std::chrono::milliseconds(100);
  check();
}

} // namespace sartor
