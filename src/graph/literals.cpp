// Infers the types of the number and array operands of a builder call, and makes them constants.
#include "graph/rules.h"
#include "support/dtype/element.h"

namespace sartor {
namespace {

const Tensor *tensor_in(const Operand &operand) {
  const auto *tensor = std::get_if<Tensor>(&operand.value);
  return tensor && *tensor ? tensor : nullptr;
}

/// The element type of the data operands. If all are plain numbers, a type that holds them.
DType data_type(const BuilderCall &call) {
  DType fallback = DType::int64;
  for (size_t i = 0; i < call.operands.size(); ++i) {
    if (!call.def.operands[i].is_data()) continue;
    for (const Operand &operand : call.operands[i]) {
      if (const Tensor *tensor = tensor_in(operand)) return tensor->dtype();
      if (const auto *array = std::get_if<Array>(&operand.value)) return array->dtype();
      if (std::holds_alternative<double>(operand.value)) fallback = DType::float32;
    }
  }
  return fallback;
}

template <typename Number>
Tensor number_constant(const Graph &graph, Number number, DType dtype) {
  Array array = scalar_array(dtype, number);
  bool exact = get_element<Number>(array, 0) == number &&
               (get_element<double>(array, 0) < 0) == (number < 0);
  if (!is_float(dtype) && !is_complex(dtype) && !exact)
    fail("expected a number that ", dtype, " holds, got ", number);
  return constant(graph, array);
}

Tensor as_tensor(const Graph &graph, const Operand &operand, DType dtype) {
  if (const auto *tensor = std::get_if<Tensor>(&operand.value)) return *tensor;
  if (const auto *array = std::get_if<Array>(&operand.value)) return constant(graph, array->copy());
  if (const auto *number = std::get_if<double>(&operand.value))
    return number_constant(graph, *number, dtype);
  const Dim &size = std::get<Dim>(operand.value);
  if (size.is_constant()) return number_constant(graph, size.value(), dtype);
  return astype(reshape(sizes(graph, {size}), {}), dtype);
}

std::vector<Tensor> build_call(const Graph &graph, const BuilderCall &call) {
  OpArgs args{{}, call.attributes, call.regions};
  DType data = data_type(call);
  for (size_t i = 0; i < call.operands.size(); ++i) {
    const OperandDef &def = call.def.operands[i];
    DType dtype = def.elements == Elements::boolean ? DType::boolean
                  : def.elements == Elements::index ? DType::int64
                                                    : data;
    std::vector<Tensor> &group = args.operands.emplace_back();
    for (const Operand &operand : call.operands[i]) {
      if (Tensor tensor = as_tensor(graph, operand, dtype))
        group.push_back(tensor);
      else if (def.arity != Arity::optional)
        fail("expected a tensor for ", def.name, ", got none");
    }
  }
  if (call.regions.empty()) renew_symbols(graph, call.def, args);
  return build(graph, call.def, args);
}

} // namespace

std::string describe_site(const std::source_location &site) {
  return message(std::filesystem::path(site.file_name()).filename().string(), ":", site.line());
}

std::vector<Tensor> call_builder(const BuilderCall &call) {
  std::optional<Graph> graph = call.graph;
  for (const std::vector<Operand> &group : call.operands)
    for (const Operand &operand : group)
      if (const Tensor *tensor = tensor_in(operand); tensor && !graph) graph = graph_of(*tensor);
  if (graph && SourceLocScope::is_open(*graph)) return build_call(*graph, call);

  std::string site = call.site;
  if (site.empty() && !call.operands.empty() && !call.operands[0].empty())
    site = describe_site(call.operands[0][0].site);
  SourceLoc source_loc = SourceLoc::of_call(site, call.def.name);
  if (!graph) fail(source_loc, ": expected a tensor among the operands, got none");
  SourceLocScope scope(*graph, source_loc);
  return in_context(source_loc, [&] { return build_call(*graph, call); });
}

Tensor operator+(const Operand &a, const Operand &b) { return add(a, b); }
Tensor operator-(const Operand &a, const Operand &b) { return subtract(a, b); }
Tensor operator*(const Operand &a, const Operand &b) { return multiply(a, b); }
Tensor operator/(const Operand &a, const Operand &b) { return divide(a, b); }
Tensor operator-(const Operand &x) { return negative(x); }

} // namespace sartor
