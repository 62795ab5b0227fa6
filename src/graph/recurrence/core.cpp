// Builds recurrent layers, and their gradients, around the two internal ops.
#include "graph/recurrence/core.h"

#include "graph/gradients.h"

namespace sartor {
namespace {

/// The entry `index` of an axis, which is dropped.
Tensor axis_entry(const Tensor &x, int64_t axis, const Dim &index) {
  Shape shape = x.shape();
  shape.erase(shape.begin() + axis);
  return reshape(axis_part(x, axis, index, 1), shape);
}

Tensor joined_along(const std::vector<Tensor> &parts, int64_t axis) {
  return parts.size() == 1 ? parts[0] : concatenate(parts, axis);
}

template <typename Op>
std::string cell_name(const Op &op) {
  if constexpr (requires { op.reset_after; }) return op.reset_after ? "gru_reset_after" : "gru";
  return std::is_same_v<Op, ops::Lstm> ? "lstm" : "rnn";
}

/// Calls `action` on the node's op if it is a recurrent layer, and otherwise gives `Result()`.
template <typename Result>
Result with_sequence_op(const Node &node, const auto &action) {
  if (auto op = node.as<ops::Rnn>()) return action(*op);
  if (auto op = node.as<ops::Gru>()) return action(*op);
  if (auto op = node.as<ops::Lstm>()) return action(*op);
  return {};
}

/// Whether the list has only activations whose slopes follow from their results, and the same ones
/// for both directions.
bool suits_core(const std::vector<GateActivation> &activations, size_t count) {
  for (size_t i = 0; i < activations.size(); ++i) {
    std::string_view name = activations[i].name;
    if ((name != "sigmoid" && name != "tanh" && name != "relu" && name != "hard_sigmoid") ||
        activations[i] != activations[i % count])
      return false;
  }
  return true;
}

/// Moves as much of a GRU's recurrent bias as it can into `bias`, and returns the rest.
Tensor split_recurrent_bias(const ops::Gru &op, Tensor &bias) {
  const Dim &directions = op.weights.dim(0), &units = op.recurrent_weights.dim(2);
  Tensor moved = op.recurrent_bias, rest;
  if (op.reset_after) rest = zeros_of(op.x, {directions, units});
  if (!moved) return rest;
  moved = reshape(moved, {directions, units * 3});
  if (op.reset_after) {
    Tensor gates = axis_part(moved, 1, 0, units * 2);
    Tensor candidate = axis_part(moved, 1, units * 2, units);
    moved = concatenate({gates, std::exchange(rest, candidate)}, 1);
  }
  bias = bias ? reshape(bias, moved.shape()) + moved : moved;
  return rest;
}

template <typename Op>
Tensor core_of(const Op &op, bool saves_gates) {
  const Dim &batch = op.x.dim(1), &units = op.recurrent_weights.dim(2);
  int64_t directions = direction_count(op.direction);
  Dim rows = units * RecurrentCell(cell_name(op), op.activations).gates();
  std::vector<Tensor> initial{op.hidden};
  Tensor bias = op.bias, candidate_bias, peepholes;
  if constexpr (requires { op.reset_after; }) candidate_bias = split_recurrent_bias(op, bias);
  if constexpr (requires { op.cell; }) {
    initial.push_back(op.cell);
    if (op.peepholes) peepholes = reshape(op.peepholes, {directions, units * 3});
  }
  Shape state_shape{directions, batch, units};
  for (Tensor &state : initial)
    state = state ? reshape(state, state_shape) : zeros_of(op.x, state_shape);
  if (bias) bias = reshape(bias, {rows * directions});
  Tensor weights = reshape(op.weights, {rows * directions, op.x.dim(2)});
  Tensor projected = reshape(gemm(op.x, weights, bias, {.transpose_b = true}),
                             {op.x.dim(0), batch, directions, rows});
  Tensor recurrent_weights = reshape(op.recurrent_weights, {directions, rows, units});
  Tensor active = active_steps(op.x, op.lengths, op.mask);
  return recurrence_core(projected, recurrent_weights, initial, candidate_bias, peepholes, active,
                         cell_name(op), op.direction, op.activations, op.clip, saves_gates);
}

/// The gradients that sum over all steps, from the result of `recurrence_gradient`.
class ParameterGradients {
public:
  ParameterGradients(const RecurrenceSizes &sizes, const Tensor &trace, const Tensor &dproducts)
      : s_(sizes), trace_(trace), dproducts_(dproducts) {}

  Tensor of_weights() const {
    // The gradient of the input weights has the same transpose, so at most one copy is made.
    Tensor all =
        transpose(reshape(dproducts_, {s_.steps * s_.batch, dproducts_.dim(3) * s_.directions}));
    std::vector<Tensor> parts;
    for (int64_t direction = 0; direction < s_.directions; ++direction)
      for (const CellProduct &product : s_.cell.products()) {
        Dim first = s_.units * (direction * s_.cell.gates() + product.first_gate);
        Tensor errors = axis_part(all, 0, first, s_.units * product.gates);
        parts.push_back(batch_matmul(errors, traced(direction, product.left)));
      }
    return reshape(joined_along(parts, 0), s_.weights.shape());
  }

  Tensor of_peepholes() const {
    std::vector<Tensor> parts;
    for (int64_t direction = 0; direction < s_.directions; ++direction)
      for (int64_t gate : {lstm_slot::input, lstm_slot::output, lstm_slot::forget}) {
        Tensor cell = traced(
            direction, {gate == lstm_slot::output ? CellArray::next : CellArray::previous, 1});
        parts.push_back(sum(gate_errors(direction, gate) * cell, 0));
      }
    return reshape(concatenate(parts, 0), s_.peepholes.shape());
  }

  Tensor of_candidate_bias() const {
    return sum(axis_part(dproducts_, 3, s_.units * 2, s_.units), Ints{0, 1});
  }

private:
  /// These two give a row for each step of each sequence.
  Tensor gate_errors(int64_t direction, int64_t gate) const {
    Tensor own = axis_part(dproducts_, 2, direction, 1);
    return reshape(axis_part(own, 3, s_.units * gate, s_.units), {s_.steps * s_.batch, s_.units});
  }

  Tensor traced(int64_t direction, const CellSlot &slot) const {
    int64_t start = 1, index = slot.index;
    if (slot.array == CellArray::previous) start = runs_in_reverse(s_.direction, direction) ? 2 : 0;
    if (slot.array == CellArray::gates) index += s_.cell.states();
    return reshape(slice_view(trace_, {index, start, 0, direction, 0},
                              {1, s_.steps, s_.batch, 1, s_.units}, Ints(5, 1)),
                   {s_.steps * s_.batch, s_.units});
  }

  const RecurrenceSizes &s_;
  const Tensor &trace_, &dproducts_;
};

} // namespace

int64_t direction_count(const std::string &direction) {
  expect_choice("direction", direction, {"forward", "reverse", "bidirectional"});
  return direction == "bidirectional" ? 2 : 1;
}

Tensor active_steps(const Tensor &x, const Tensor &lengths, const Tensor &mask) {
  Tensor active = mask;
  if (lengths) {
    Tensor steps = expand_dims(iota(graph_of(x), x.dim(0)), 1);
    Tensor is_within = less(steps, astype(lengths, DType::int64));
    active = mask ? logical_and(mask, is_within) : is_within;
  }
  return active ? reshape(active, {x.dim(0), x.dim(1), 1}) : active;
}

Tensor axis_part(const Tensor &x, int64_t axis, const Dim &start, const Dim &count) {
  Shape starts(x.rank(), 0), sizes = x.shape();
  starts[axis] = start;
  sizes[axis] = count;
  return slice_view(x, starts, sizes, Ints(x.rank(), 1));
}

RecurrentCell::RecurrentCell(const std::string &name, std::string_view activation_list)
    : kind(name == "rnn"    ? Kind::rnn
           : name == "gru"  ? Kind::gru
           : name == "lstm" ? Kind::lstm
                            : Kind::gru_reset_after),
      activations(parse_activations(activation_list)) {
  expect_choice("cell", name, {"rnn", "gru", "gru_reset_after", "lstm"});
}

std::vector<CellProduct> RecurrentCell::products() const {
  CellSlot hidden{CellArray::previous, 0};
  if (kind != Kind::gru) return {{hidden, 0, gates()}};
  return {{hidden, 0, 2}, {{CellArray::gates, gru_slot::kept}, gru_slot::candidate, 1}};
}

template <typename Op>
RecurrenceSizes::RecurrenceSizes(const Op &op, const Tensor &sequence)
    : cell(op.cell, op.activations), weights(op.recurrent_weights), peepholes(op.peepholes),
      active(op.active), direction(op.direction), directions(direction_count(direction)),
      steps(sequence.dim(0)), batch(sequence.dim(1)), units(weights.dim(2)) {
  cell.has_peepholes = static_cast<bool>(peepholes);
}

RecurrenceSizes::RecurrenceSizes(const ops::RecurrenceCore &op)
    : RecurrenceSizes(op, op.projected) {
  cell.clip = op.clip;
  cell.saves_gates = op.saves_gates;
}

RecurrenceSizes::RecurrenceSizes(const ops::RecurrenceGradient &op) : RecurrenceSizes(op, op.dy) {
  cell.saves_gates = true;
}

RecurrenceSizes::RecurrenceSizes(const Node &node)
    : RecurrenceSizes(node.is<ops::RecurrenceCore>()
                          ? RecurrenceSizes(ops::RecurrenceCore::read(node.args()))
                          : RecurrenceSizes(ops::RecurrenceGradient::read(node.args()))) {}

Shape RecurrenceSizes::trace_shape() const {
  int64_t slots = cell.states() + (cell.saves_gates ? cell.saved_gates() : 0);
  return {slots, steps + 2, batch, directions, units};
}

GradientSections::GradientSections(const RecurrenceSizes &sizes)
    : gates_shape{sizes.steps, sizes.batch, sizes.directions, sizes.units * sizes.cell.gates()},
      states_shape(joined(Shape{sizes.cell.states()}, sizes.state_shape())),
      dproducts(sizes.cell.kind == RecurrentCell::Kind::gru_reset_after ? element_count(gates_shape)
                                                                        : 0),
      dinitial(dproducts + element_count(gates_shape)),
      size(dinitial + element_count(states_shape)) {}

bool has_recurrence_core(const Node &node, bool saves_gates) {
  return with_sequence_op<bool>(node, [&](const auto &op) {
    if constexpr (requires { op.coupled; })
      if (op.coupled) return false;
    RecurrentCell cell(cell_name(op), op.activations);
    size_t count = cell.kind == RecurrentCell::Kind::rnn ? 1 : cell.states() + 1;
    return op.x.dim(0) != 0 && !(saves_gates && op.clip > 0) && suits_core(cell.activations, count);
  });
}

Tensor build_recurrence_core(const Node &node, bool saves_gates) {
  return with_sequence_op<Tensor>(node, [&](const auto &op) { return core_of(op, saves_gates); });
}

std::vector<Tensor> sequence_results(const Tensor &trace) {
  RecurrenceSizes s(match<ops::RecurrenceCore>(trace).value());
  Tensor outputs = axis_part(axis_entry(trace, 0, 0), 0, 1, s.steps);
  if (s.active) outputs = where(expand_dims(s.active, 3), outputs, 0);
  std::vector results{transpose(outputs, {0, 2, 1, 3})};
  for (int64_t state = 0; state < s.cell.states(); ++state) {
    std::vector<Tensor> last;
    for (int64_t direction = 0; direction < s.directions; ++direction) {
      Dim position = runs_in_reverse(s.direction, direction) ? 1 : s.steps;
      Tensor own = slice_view(trace, {state, position, 0, direction, 0},
                              {1, 1, s.batch, 1, s.units}, Ints(5, 1));
      last.push_back(reshape(own, {1, s.batch, s.units}));
    }
    results.push_back(joined_along(last, 0));
  }
  return results;
}

std::pair<std::vector<Tensor>, std::vector<Tensor>> core_gradients(const Tensor &trace,
                                                                   const std::vector<Tensor> &dys) {
  ops::RecurrenceCore op = match<ops::RecurrenceCore>(trace).value();
  RecurrenceSizes s(op);
  Tensor dy = transpose(dys[0], {0, 2, 1, 3});
  Tensor all = recurrence_gradient(trace, s.weights, dy, sublist(dys, 1, std::ssize(dys)),
                                   s.peepholes, s.active, op.cell, s.direction, op.activations);
  GradientSections sections(s);
  auto section = [&](const Dim &start, const Shape &shape) {
    return reshape(axis_part(all, 0, start, element_count(shape)), shape);
  };
  Tensor dproducts = section(sections.dproducts, sections.gates_shape);
  ParameterGradients parameters(s, trace, dproducts);
  std::vector operands{op.projected, s.weights};
  std::vector gradients{section(0, sections.gates_shape), parameters.of_weights()};
  auto add = [&](const Tensor &operand, const Tensor &gradient) {
    operands.push_back(operand);
    gradients.push_back(gradient);
  };
  Tensor dinitial = section(sections.dinitial, sections.states_shape);
  for (int64_t state = 0; state < s.cell.states(); ++state)
    add(op.initial[state], axis_entry(dinitial, 0, state));
  if (op.peepholes) add(op.peepholes, parameters.of_peepholes());
  if (op.candidate_bias) add(op.candidate_bias, parameters.of_candidate_bias());
  return {operands, gradients};
}

} // namespace sartor
