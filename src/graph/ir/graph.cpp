#include "graph/ir/dialect.h"

#include "graph/rules.h"

namespace sartor {

Graph::Graph() : state_(std::make_shared<GraphState>()) {}

Tensor Graph::input(const std::string &name, const Shape &shape, DType dtype) {
  Tensor tensor = sartor::input(*this, name, shape, dtype);
  name_tensor(name, tensor);
  return tensor;
}

Tensor Graph::constant(const Array &value) { return sartor::constant(*this, value.copy()); }

void Graph::output(const std::string &name, const Tensor &value) {
  in_context(message("output ", quote(name)),
             [&] { build(*this, ops::Output::def, {{{value}}, {name}, {}}); });
  name_tensor(name, value);
}

Tensor Graph::tensor(const std::string &name) const {
  mlir::Value value = state_->named_values.lookup(name);
  if (!value)
    fail("expected one of the graph's ", state_->named_values.size(), " tensor names, got ",
         quote(name));
  return Handles::tensor(*state_, value);
}

std::vector<Port> Graph::inputs() const { return state_->inputs; }
std::vector<Port> Graph::outputs() const { return state_->outputs; }

} // namespace sartor
