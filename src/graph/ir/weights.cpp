// Turns the weights of a loaded model into variables.
#include "graph/ir/dialect.h"
#include "support/dtype/element.h"

#include "graph/gradients.h"

namespace sartor {
namespace {

/// Exporters store equal weights once, and write the duplicates as `Identity` ops.
std::optional<Array> stored_value(Tensor tensor, const TensorNames &names) {
  while (auto copy = match<ops::Identity>(tensor)) tensor = copy->x;
  // An importer that widens a half-precision weight gives the weight's name to the conversion.
  if (auto cast = match<ops::Astype>(tensor); cast && is_half_float(cast->x.dtype()) &&
                                              match<ops::Constant>(cast->x) &&
                                              !names.contains(id_of(cast->x)))
    tensor = cast->x;
  if (auto op = match<ops::Constant>(tensor)) return op->value;
  if (auto op = match<ops::Variable>(tensor)) return op->initial;
  auto op = match<ops::DefaultInput>(tensor);
  return op && to_static(op->shape) ? std::optional(op->value) : std::nullopt;
}

bool is_weight(const Tensor &tensor, const TensorNames &names) {
  return carries_gradient(tensor) && !match<ops::Variable>(tensor) && stored_value(tensor, names);
}

bool passes_elements_on(const Node &node) {
  return node.def().traits.view || node.is<ops::Identity>() || node.is<ops::Astype>() ||
         node.is<ops::ExpandDims>() || node.is<ops::Squeeze>();
}

/// Whether `user` reads `x` as a batch norm's mean or variance, or adds an epsilon to it before a
/// square root, as a decomposed batch norm does.
bool reads_as_statistic(const Node &user, const Tensor &x) {
  if (auto op = user.as<ops::BatchNorm>()) return op->mean.is(x) || op->variance.is(x);
  if (auto op = user.as<ops::BatchNormTraining>()) return op->mean.is(x) || op->variance.is(x);
  auto takes_root = [](const Node &node) { return node.is<ops::Sqrt>() || node.is<ops::Rsqrt>(); };
  auto sum = user.as<ops::Add>();
  return sum && float_scalar(sum->x1.is(x) ? sum->x2 : sum->x1) &&
         std::ranges::any_of(users_of(user.result()), takes_root);
}

/// A named identity of a stored weight is a weight of its own.
bool is_named_copy(const Node &node, const TensorNames &names) {
  return node.is<ops::Identity>() && names.contains(id_of(node.result())) &&
         stored_value(node.result(), names);
}

/// A running statistic is not trainable: gradient descent could drive a variance below zero.
bool is_running_statistic(const Tensor &x, const TensorNames &names) {
  return std::ranges::any_of(users_of(x), [&](const Node &user) {
    if (!passes_elements_on(user)) return reads_as_statistic(user, x);
    return !is_named_copy(user, names) && is_running_statistic(user.result(), names);
  });
}

/// Gives a separate constant to each `Identity` copy of `weight` whose role (statistic or trainable
/// weight) differs from the original's. An untrained batch norm's scale and variance are equal, and
/// so are stored as one.
void detach_unlike_copies(const Tensor &weight, const Array &value, bool is_statistic,
                          const TensorNames &names) {
  for (const Node &user : users_of(weight)) {
    if (!is_named_copy(user, names)) continue;
    if (is_running_statistic(user.result(), names) == is_statistic) {
      detach_unlike_copies(user.result(), value, is_statistic, names);
      continue;
    }
    Tensor own = build_before(user, [&] { return std::vector{constant(user.graph(), value)}; })[0];
    Handles::op(user)->setOperand(0, Handles::value(own));
  }
}

/// The caller may still hold the input's tensor, so move its op to a detached block, and keep it.
void retire_default_input(GraphState &state, const Node &node) {
  auto op = ops::DefaultInput::read(node.args());
  std::erase_if(state.ports.at(op.function).default_inputs,
                [&](const Port &port) { return port.name == op.name; });
  Block attic = trace_block(node.graph(), {}, [](auto &) { return std::vector<Tensor>(); });
  Handles::op(node)->moveBefore(&Handles::block(attic)->back());
}

} // namespace

Tensor Graph::make_variable(const std::string &name) {
  Tensor weight = tensor(name);
  if (match<ops::Variable>(weight)) return weight;
  std::optional<Array> value = is_weight(weight, {}) ? stored_value(weight, {}) : std::nullopt;
  std::optional<Node> node = producer_of(weight);
  if (!value || !node)
    fail("make_variable: expected a constant of floats for ", quote(name), ", got ", weight.type(),
         node ? message(" from ", node->def().name) : "");
  if (value->dtype() != weight.dtype()) value = converted(*value, weight.dtype());
  if (std::ranges::any_of(users_of(weight), &Node::is<ops::Identity>)) {
    TensorNames names = names_of(*this);
    detach_unlike_copies(weight, *value, is_running_statistic(weight, names), names);
  }
  Tensor made = build_before(
      *node, [&] { return std::vector{sartor::variable(*this, name, *value, "")}; })[0];
  GraphState &state = Handles::state(*this);
  mlir::Value before = Handles::value(weight), after = Handles::value(made);
  before.replaceAllUsesWith(after);
  for (auto &entry : state.named_values)
    if (entry.second == before) entry.second = after;
  state.made_variables[before] = after;
  if (node->is<ops::DefaultInput>()) retire_default_input(state, *node);
  return made;
}

std::vector<Port> Graph::weights() const {
  TensorNames names = names_of(*this);
  std::vector<Port> found;
  for (const Node &node : body_of(*this).nodes())
    for (const Tensor &result : node.results())
      if (names.contains(id_of(result)) && is_weight(result, names) && result.rank() > 0 &&
          !is_running_statistic(result, names))
        found.push_back({names.at(id_of(result)).front(), result.type()});
  return found;
}

} // namespace sartor
