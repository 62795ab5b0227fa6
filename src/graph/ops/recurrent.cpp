#include "graph/rules.h"

#include "graph/recurrence/core.h"

namespace sartor::ops {
namespace {

using Tensors = std::vector<Tensor>;

struct Layer;

struct CellKind {
  int64_t gates;
  int64_t activations;
  /// Computes the next states from the input's contribution to the gates and the previous states.
  Tensors (*step)(const Layer &, const Tensor &projected, const Tensors &states);
};

/// The parameters of a cell op or a sequence op. A sequence op's tensors have a leading axis of
/// directions.
struct Layer {
  CellKind kind;
  Tensor weights, recurrent_weights, bias;
  /// The hidden state, and an LSTM's cell state. Either may be left out of a sequence.
  Tensors initial;
  std::vector<GateActivation> activations;
  double limit;
  Tensor recurrent_bias = {}, peepholes = {};
  bool reset_after = false, coupled = false;

  const Dim &units() const { return recurrent_weights.dim(-1); }

  Tensor activate(size_t index, const Tensor &x) const {
    return activations[index](limit > 0 ? clip(x, -limit, limit) : x);
  }

  /// The part of an axis that belongs to `count` gates, from `first` on.
  Tensor gate(const Tensor &x, int64_t first, int64_t count = 1, int64_t axis = -1) const {
    Shape starts(x.rank(), 0);
    Shape sizes = x.shape();
    starts[normalize_axis(axis, x.rank())] = units() * first;
    sizes[normalize_axis(axis, x.rank())] = units() * count;
    return slice_view(x, starts, sizes, Ints(x.rank(), 1));
  }

  /// The hidden state's contribution to `count` gates, from `first` on.
  Tensor recur(const Tensor &hidden, int64_t first, int64_t count) const {
    Tensor product = matmul(hidden, transpose(gate(recurrent_weights, first, count, 0)));
    return recurrent_bias ? product + gate(recurrent_bias, first, count) : product;
  }

  Tensor project(const Tensor &x) const { return gemm(x, weights, bias, {.transpose_b = true}); }
};

Tensors rnn_step(const Layer &layer, const Tensor &projected, const Tensors &states) {
  return {layer.activate(0, layer.recur(states[0], 0, 1) + projected)};
}

Tensors gru_step(const Layer &layer, const Tensor &projected, const Tensors &states) {
  const Tensor &hidden = states[0];
  Tensor recurrent = layer.recur(hidden, 0, layer.reset_after ? 3 : 2);
  auto gate = [&](int64_t index) {
    Tensor own = layer.gate(recurrent, index);
    return layer.activate(0, own + layer.gate(projected, index));
  };
  Tensor update = gate(0);
  Tensor reset = gate(1);
  Tensor kept =
      layer.reset_after ? reset * layer.gate(recurrent, 2) : layer.recur(reset * hidden, 2, 1);
  Tensor candidate = layer.activate(1, kept + layer.gate(projected, 2));
  Tensor fresh = (1 - update) * candidate;
  return {fresh + update * hidden};
}

Tensors lstm_step(const Layer &layer, const Tensor &projected, const Tensors &states) {
  Tensor gates = layer.recur(states[0], 0, 4) + projected;
  LstmUpdate update{layer.activations, {}, layer.limit, layer.coupled};
  for (int64_t index = 0; layer.peepholes && index < 3; ++index)
    update.peepholes.push_back(layer.gate(layer.peepholes, index));
  return update([&](int64_t index) { return layer.gate(gates, index); }, states[1]);
}

template <typename Op>
Layer layer_of(const Op &op) {
  Layer layer{{1, 1, rnn_step}, op.weights,  op.recurrent_weights,
              op.bias,          {op.hidden}, parse_activations(op.activations),
              op.clip};
  if constexpr (requires { op.reset_after; }) {
    layer.kind = {3, 2, gru_step};
    layer.recurrent_bias = op.recurrent_bias;
    layer.reset_after = op.reset_after;
  }
  if constexpr (requires { op.cell; }) {
    layer.kind = {4, 3, lstm_step};
    layer.initial.push_back(op.cell);
    layer.peepholes = op.peepholes;
    layer.coupled = op.coupled;
  }
  return layer;
}

/// Does nothing for an omitted operand.
void require_shape(std::string_view name, const Tensor &x, const Shape &shape) {
  if (!x) return;
  if (x.rank() != std::ssize(shape)) fail(name, " must have shape ", shape, ", got ", x.type());
  for (int64_t axis = 0; axis < x.rank(); ++axis)
    require_equal(x.dim(axis), shape[axis],
                  message("axis ", axis, " of ", name, " ({}) must be {}"));
}

/// Checks a layer, and gives the types of its states. A cell has no axis of `directions`.
std::vector<TensorType> state_types(const Layer &layer, const Tensor &x, const Shape &directions) {
  int64_t rank = std::ssize(directions) + 2;
  if (x.rank() != rank || layer.recurrent_weights.rank() != rank)
    fail("x and recurrent_weights must have rank ", rank, ", got ", x.type(), " and ",
         layer.recurrent_weights.type());
  if (!(layer.limit >= 0)) fail("clip must be 0 or more, got ", layer.limit);
  int64_t count = std::ssize(layer.activations);
  if (count != layer.kind.activations &&
      count != element_count(directions) * layer.kind.activations)
    fail("expected ", layer.kind.activations, " activations for a direction, got ", count);

  auto each = [&](const Shape &shape) { return joined(directions, shape); };
  Dim rows = layer.units() * layer.kind.gates;
  require_shape("recurrent_weights", layer.recurrent_weights, each({rows, layer.units()}));
  require_shape("weights", layer.weights, each({rows, x.dim(-1)}));
  require_shape("bias", layer.bias, each({rows}));
  require_shape("recurrent_bias", layer.recurrent_bias, each({rows}));
  require_shape("peepholes", layer.peepholes, each({layer.units() * 3}));
  TensorType state{x.dtype(), each({x.dim(-2), layer.units()})};
  for (size_t i = 0; i < layer.initial.size(); ++i)
    require_shape(i == 0 ? "hidden" : "cell", layer.initial[i], state.shape);
  std::vector<TensorType> types(layer.initial.size(), state);
  return types;
}

/// One time step. Reshapes the states to [batch, units], whatever symbols the operands use.
Tensors advance(const Layer &layer, const Tensor &projected, const Tensors &states) {
  Tensors next = layer.kind.step(layer, projected, states);
  for (Tensor &state : next) state = reshape(state, {projected.dim(0), layer.units()});
  return next;
}

Tensors run_cell(const Layer &layer, const Tensor &x) {
  return advance(layer, layer.project(x), layer.initial);
}

/// The layer of one direction, with every initial state.
Layer one_direction(Layer layer, int64_t direction, const Dim &batch) {
  // A view, unlike `take`, leaves constant weights for the back end to pack straight from the file.
  auto pick = [&](Tensor &x) {
    if (x) x = reshape(slice(x, {direction}, {direction + 1}), sublist(x.shape(), 1, x.rank()));
  };
  for (Tensor *x : {&layer.weights, &layer.recurrent_weights, &layer.bias, &layer.recurrent_bias,
                    &layer.peepholes})
    pick(*x);
  for (Tensor &state : layer.initial) {
    pick(state);
    state = broadcast_to(state ? state : scalar_like(layer.weights, 0), {batch, layer.units()});
  }
  if (direction > 0 && std::ssize(layer.activations) > layer.kind.activations)
    layer.activations =
        sublist(layer.activations, layer.kind.activations, 2 * layer.kind.activations);
  return layer;
}

/// The hidden state of each step, and then the last states. `active` is [steps, batch, 1].
Tensors run_direction(const Layer &layer, const Tensor &x, const Tensor &active, bool is_reversed) {
  if (x.dim(0) == 0) {
    Tensor no_outputs = broadcast_to(layer.initial[0], {0, x.dim(1), layer.units()});
    return joined(Tensors{no_outputs}, layer.initial);
  }
  Tensor projected = layer.project(x);
  auto body = [&](const Tensor &count, const Tensors &states) {
    Tensor step = is_reversed ? (x.dim(0) - 1) - count : count;
    Tensors next = advance(layer, take(projected, step, 0), states);
    if (!active) return joined(next, Tensors{next[0]});
    Tensor is_active = take(active, step, 0);
    Tensor output = where(is_active, next[0], 0);
    for (size_t i = 0; i < next.size(); ++i) next[i] = where(is_active, next[i], states[i]);
    return joined(next, Tensors{output});
  };
  Tensors results = scan_steps(x.dim(0), layer.initial, body);
  if (is_reversed) results.back() = flip(results.back(), 0);
  std::ranges::rotate(results, results.end() - 1);
  return results;
}

template <typename Op>
std::vector<TensorType> sequence_types(const Op &op) {
  std::vector<TensorType> states = state_types(layer_of(op), op.x, {direction_count(op.direction)});
  require_shape("lengths", op.lengths, {op.x.dim(1)});
  require_shape("mask", op.mask, {op.x.dim(0), op.x.dim(1)});
  TensorType outputs{op.x.dtype(), joined(Shape{op.x.dim(0)}, states[0].shape)};
  return joined(std::vector{outputs}, states);
}

template <typename Op>
Tensors run_sequence(const Op &op) {
  Layer layer = layer_of(op);
  Tensor active = active_steps(op.x, op.lengths, op.mask);
  Tensors results;
  for (int64_t direction = 0; direction < direction_count(op.direction); ++direction) {
    Tensors own = run_direction(one_direction(layer, direction, op.x.dim(1)), op.x, active,
                                runs_in_reverse(op.direction, direction));
    for (size_t i = 0; i < own.size(); ++i) {
      own[i] = expand_dims(own[i], -3);
      if (direction > 0) own[i] = concatenate({results[i], own[i]}, -3);
    }
    results = own;
  }
  return results;
}

} // namespace

TensorType RnnCell::infer() const { return state_types(layer_of(*this), x, {})[0]; }
TensorType GruCell::infer() const { return state_types(layer_of(*this), x, {})[0]; }
std::vector<TensorType> LstmCell::infer() const { return state_types(layer_of(*this), x, {}); }

Tensor RnnCell::decompose() const { return run_cell(layer_of(*this), x)[0]; }
Tensor GruCell::decompose() const { return run_cell(layer_of(*this), x)[0]; }
Tensors LstmCell::decompose() const { return run_cell(layer_of(*this), x); }

std::vector<TensorType> Rnn::infer() const { return sequence_types(*this); }
std::vector<TensorType> Gru::infer() const { return sequence_types(*this); }
std::vector<TensorType> Lstm::infer() const { return sequence_types(*this); }

Tensors Rnn::decompose() const { return run_sequence(*this); }
Tensors Gru::decompose() const { return run_sequence(*this); }
Tensors Lstm::decompose() const { return run_sequence(*this); }

} // namespace sartor::ops
