#include "graph/ir/dialect.h"
#include "support/details.h"

#include "graph/rules.h"
#include "support/dtype/sparse_array.h"
#include "support/suggestion.h"

namespace sartor {
namespace {

Tensor named(const std::string &name, const Tensor &tensor) {
  name_tensor(name, tensor);
  return tensor;
}

} // namespace

Graph::Graph() : state_(std::make_shared<GraphState>()) {}

Tensor Graph::input(const std::string &name, const Shape &shape, DType dtype) {
  return typed_input(name, {dtype, shape});
}

Tensor Graph::typed_input(const std::string &name, const TensorType &type) {
  return named(name, sartor::input(*this, name, type.str(), function_));
}

Tensor Graph::default_input(const std::string &name, const Array &value) {
  return default_input(name, value, to_shape(value.shape()));
}

Tensor Graph::default_input(const std::string &name, const Array &value, const Shape &shape) {
  return named(name, sartor::default_input(*this, name, shape, value.copy(), function_));
}

Tensor Graph::constant(const Array &value) { return sartor::constant(*this, value.copy()); }

void Graph::output(const std::string &name, const Tensor &value) {
  in_context(message("output ", quote(name)),
             [&] { build(*this, ops::Output::def, {{{value}}, {name, function_}, {}}); });
  name_tensor(name, value);
}

Tensor Graph::variable(const std::string &name, const Array &initial) {
  return named(name, sartor::variable(*this, name, compact_copy(initial), ""));
}

Tensor Graph::state_variable(const std::string &name, const Array &initial) {
  return named(name, sartor::variable(*this, name, compact_copy(initial), std::string(state_role)));
}

Tensor Graph::random_variable(const std::string &name, uint64_t seed) {
  return variable(name, Array::from<uint64_t>({0, 0, seed}));
}

void Graph::assign(const Tensor &variable, const Operand &value) {
  call_builder({ops::Assign::def, {{{variable, value.site}}, {value}}, {function_}, {}, *this});
}

Graph Graph::function(const std::string &name) const {
  if (name.empty()) fail("a function needs a name, got an empty one");
  Graph entry = *this;
  entry.function_ = name == main_function ? "" : name;
  if (!ports_by_function(*this).contains(entry.function_))
    Handles::state(*this).ports.try_emplace(entry.function_);
  return entry;
}

Tensor Graph::empty_list(DType dtype) {
  return empty_container(*this, false,
                         TensorType{dtype, {}, Container::list, RankKind::free}.str());
}

Tensor Graph::empty_optional(DType dtype, bool of_list) {
  Container container = of_list ? Container::optional_list : Container::optional;
  return empty_container(*this, true, TensorType{dtype, {}, container, RankKind::free}.str());
}

Tensor Graph::tensor(const std::string &name) const {
  GraphState &state = Handles::state(*this);
  mlir::Value value = state.named_values.lookup(name);
  if (value) return Handles::tensor(state, value);
  auto names = state.named_values.keys();
  fail("expected one of the graph's ", state.named_values.size(), " tensor names, got ",
       quote(name),
       state.expansion
           ? "; the model's inputs decide its ranks, so only its inputs and outputs have names"
           : "",
       suggestion(name, {names.begin(), names.end()}));
}

std::vector<Port> Graph::inputs() const { return ports_by_function(*this).at(function_).inputs; }
std::vector<Port> Graph::outputs() const { return ports_by_function(*this).at(function_).outputs; }

std::vector<Port> Graph::variables() const { return Handles::state(*this).variables; }
std::vector<Port> Graph::default_inputs() const {
  return ports_by_function(*this).at(function_).default_inputs;
}

void Graph::describe(const std::string &name, const PortDetails &details) {
  std::vector<Port> ports = joined(inputs(), default_inputs(), outputs());
  expect_details(find_port(ports, name), details);
  Handles::ports(*this).details[name] = details;
  set_model_source(*this, nullptr);
}

PortDetails Graph::details(const std::string &name) const {
  return find_details(details_of(*this), joined(inputs(), default_inputs(), outputs()), name);
}

const DetailsByPort &details_of(const Graph &function) { return Handles::ports(function).details; }

std::vector<std::string> Graph::functions() const {
  std::vector<std::string> names;
  for (const auto &[name, ports] : ports_by_function(*this))
    names.emplace_back(name.empty() ? main_function : name);
  return names;
}

TensorNames names_of(const Graph &graph) {
  TensorNames all, live;
  for (const auto &[name, value] : Handles::state(graph).named_values)
    all[value.getAsOpaquePointer()].push_back(name.str());
  for (mlir::Operation &op : Handles::state(graph).body())
    for (mlir::Value result : op.getResults())
      if (auto entry = all.extract(result.getAsOpaquePointer()))
        std::ranges::sort(live.insert(std::move(entry)).position->second);
  return live;
}

Expansion &expansion_of(const Graph &graph) { return Handles::state(graph).expansion; }
std::any &source_of(const Graph &graph) { return Handles::state(graph).source; }

const std::vector<Array> &large_constants(const Graph &graph) {
  return Handles::state(graph).weights();
}

} // namespace sartor
