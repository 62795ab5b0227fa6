#include "runtime/exec/inputs.h"

#include "support/message.h"
#include "support/shape/dim_parser.h"
#include "support/suggestion.h"

namespace sartor {
namespace {

constexpr std::string_view variable_prefix = "variable:";

using Kind = InputValue::Kind;

std::span<const Array> arrays_in(const PortValue &value) {
  if (const auto *array = std::get_if<Array>(&value)) return {array, 1};
  const auto *list = std::get_if<std::vector<Array>>(&value);
  return list ? *list : std::span<const Array>();
}

Kind kind_of(const PortValue &value) {
  return std::holds_alternative<Array>(value)            ? Kind::tensor
         : std::holds_alternative<std::monostate>(value) ? Kind::nothing
                                                         : Kind::list;
}

/// Returns nullopt if `array` fits the port. Otherwise returns any detail to add to the type
/// mismatch message, which may be "".
std::optional<std::string> misfit(const Port &port, const ArrayView &array, Symbols &symbols) {
  const Shape &shape = port.type.shape;
  if (array.dtype() != port.type.dtype) return "";
  if (!port.type.is_ranked()) return std::nullopt;
  if (array.rank() != std::ssize(shape)) return "";
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    int64_t size = array.shape()[axis];
    const DimAtom *atom = Polynomial::as_atom(shape[axis]);
    if (!atom) {
      if (shape[axis] != size && shape[axis] != varying_size) return "";
    } else if (auto bound = std::ranges::find(symbols, atom->symbol, &SymbolValue::name);
               bound == symbols.end()) {
      symbols.push_back({atom->symbol, size});
    } else if (bound->value != size) {
      return message(", where ", shape[axis], " is already ", bound->value);
    }
  }
  return std::nullopt;
}

} // namespace

PortValue InputValue::borrowed() const {
  if (!is_present()) return {};
  if (kind == Kind::tensor) return arrays[0].borrowed();
  std::vector<Array> list;
  list.reserve(arrays.size());
  for (const ArrayView &array : arrays) list.push_back(array.borrowed());
  return list;
}

InputViews::InputViews(const NamedValues &values) {
  arrays_.reserve(values.size());
  inputs.reserve(values.size());
  for (const auto &[name, value] : values)
    for (const Array &array : arrays_in(value)) arrays_.emplace_back(array);
  std::span<const ArrayView> rest = arrays_;
  for (const auto &[name, value] : values) {
    inputs.push_back({name, {kind_of(value), rest.first(arrays_in(value).size())}});
    rest = rest.subspan(arrays_in(value).size());
  }
}

void bind_input(const Port &port, const InputValue &value, Symbols &symbols) {
  auto refuse = [&](const auto &...actual) {
    fail("input ", quote(port.name), ": expected ", port.type, ", got ", actual...);
  };
  if (value.kind == Kind::tensor) {
    if (auto detail = port.type.is_list() ? "" : misfit(port, value.arrays[0], symbols))
      refuse(value.arrays[0].type(), *detail);
  } else if (value.kind == Kind::list) {
    if (!port.type.is_list()) refuse("a list");
    for (const ArrayView &element : value.arrays)
      if (misfit(port, element, symbols)) refuse("a list that holds ", element.type());
  } else if (!port.type.is_optional()) {
    refuse("nothing");
  }
}

Symbols bind_inputs(const std::vector<Port> &ports, std::span<const InputValue> values) {
  Symbols symbols;
  for (size_t i = 0; i < ports.size(); ++i) bind_input(ports[i], values[i], symbols);
  return symbols;
}

void bind_input(const Port &port, const PortValue &value, Bindings &bindings) {
  Symbols symbols;
  for (const auto &[name, size] : bindings) symbols.push_back({name, size});
  std::vector<ArrayView> arrays(arrays_in(value).begin(), arrays_in(value).end());
  bind_input(port, {kind_of(value), arrays}, symbols);
  for (const auto &[name, size] : symbols) bindings.emplace(name, size);
  if (port.type.is_ranked() || !port.type.is_tensor()) return;
  for (int64_t axis = 0; axis < arrays[0].rank(); ++axis)
    bindings[axis_symbol(port.name, axis)] = arrays[0].shape()[axis];
}

bool fits(const Port &port, const InputValue &value, Symbols &symbols) {
  if (!value.is_present()) return port.type.is_optional();
  return port.type.is_list() == (value.kind == Kind::list) &&
         std::ranges::none_of(value.arrays, [&](const ArrayView &array) {
           return misfit(port, array, symbols).has_value();
         });
}

std::vector<Port> relaxed_ports(std::vector<Port> ports, std::span<const InputValue> values) {
  // Axes that agree in both symbol and size go on sharing a symbol, which keeps the code fast.
  std::map<std::string, std::map<int64_t, Dim>> renamed;
  for (size_t i = 0; i < ports.size(); ++i) {
    auto &[name, type] = ports[i];
    Symbols own;
    if (!type.is_tensor() || !type.is_ranked() || !fits(max_relaxed(ports[i]), values[i], own))
      continue;
    std::span<const int64_t> sizes = values[i].arrays[0].shape();
    bool is_scalar = type.shape.empty();
    for (int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
      Dim fresh = axis_symbol(name, axis);
      if (is_scalar) {
        type.shape.push_back(sizes[axis] == 1 ? Dim(1) : fresh);
      } else if (Dim &size = type.shape[axis]; !size.is_constant()) {
        std::map<int64_t, Dim> &by_size = renamed[size.symbol()];
        size = by_size.try_emplace(sizes[axis], by_size.empty() ? size : fresh).first->second;
      }
    }
  }
  return ports;
}

Port max_relaxed(Port port) {
  Shape &shape = port.type.shape;
  if (!port.type.is_tensor() || !port.type.is_ranked()) return port;
  if (shape.empty()) port.type.rank_kind = RankKind::unknown;
  for (auto size = shape.begin(); size != shape.end(); ++size)
    if (!size->is_constant() && std::find(shape.begin(), size, *size) != size)
      *size = axis_symbol(port.name, size - shape.begin());
  return port;
}

Bindings checked_sizes(const Bindings &sizes, const std::vector<Port> &ports) {
  Shape symbols;
  std::vector<std::string> names;
  for (const Port &port : ports)
    for (const Dim &size : port.type.shape)
      if (!size.is_constant() && !contains(symbols, size))
        names.push_back(symbols.emplace_back(size).str());
  std::vector<std::string> in_expressions;
  for (const Dim &symbol : symbols)
    if (std::optional<Dim> expression = expression_in_name(symbol.symbol()))
      in_expressions = joined(in_expressions, symbols_in(*expression));
  for (const auto &[name, value] : sizes) {
    if (symbols.empty())
      fail("unknown symbol ", quote(name), ": expected none, since the inputs have no symbols");
    if (name.empty() || !(contains(symbols, Dim(name)) || contains(in_expressions, name)))
      fail("unknown symbol ", quote(name), ": expected one of ", symbols, suggestion(name, names));
    if (value < 0) fail("the symbol ", quote(name), " must be 0 or more, got ", value);
  }
  return sizes;
}

std::string variable_port_name(std::string_view variable) {
  return message(variable_prefix, variable);
}

std::optional<std::string> variable_of_port(std::string_view port) {
  if (!port.starts_with(variable_prefix)) return std::nullopt;
  return std::string(port.substr(variable_prefix.size()));
}

const Port &find_input(const std::vector<Port> &ports, std::string_view name) {
  if (auto port = std::ranges::find(ports, name, &Port::name); port != ports.end()) return *port;
  std::vector<std::string> names;
  for (const Port &port : ports)
    if (!variable_of_port(port.name)) names.push_back(quote(port.name));
  fail("unknown input ", quote(name), ": expected ", names.empty() ? "no inputs" : join(names),
       suggestion_among(name, ports));
}

const PortValue *find_value(const NamedValues &values, std::string_view name) {
  auto entry = std::ranges::find(values, name, &NamedValues::value_type::first);
  return entry == values.end() ? nullptr : &entry->second;
}

} // namespace sartor
