// The rules of `recurrence_core` and `recurrence_gradient`, which decompose into a loop for each
// direction.
#include "graph/gradients.h"
#include "graph/recurrence/core.h"

#include <map>

namespace sartor::ops {
namespace {

/// The machine of a `CellStep` that builds graph ops, for one direction.
class StepTensors {
public:
  using T = Tensor;

  StepTensors(const RecurrenceSizes &sizes, int64_t direction)
      : s_(sizes), direction_(direction),
        weights_(own(s_.weights, 0, {s_.weights.dim(1), s_.units})) {
    if (s_.peepholes) set_columns(CellArray::peepholes, own(s_.peepholes, 0, {s_.units * 3}), 3);
  }

  /// This direction's part of `x`.
  Tensor own(const Tensor &x, int64_t axis, const Shape &shape) const {
    return reshape(axis_part(x, axis, direction_, 1), shape);
  }
  Shape slot_shape() const { return {s_.batch, s_.units}; }
  std::vector<Tensor> own_states(std::vector<Tensor> states) const {
    for (Tensor &state : states) state = own(state, 0, slot_shape());
    return states;
  }

  void start(const Tensor &step) { active_ = s_.active ? take(s_.active, step, 0) : Tensor(); }
  void set(CellArray array, const std::vector<Tensor> &values) {
    for (int64_t i = 0; i < std::ssize(values); ++i) store({array, i}, values[i]);
  }
  /// Takes `count` slots that lie side by side along the last axis.
  void set_columns(CellArray array, const Tensor &x, int64_t count) {
    for (int64_t i = 0; i < count; ++i)
      store({array, i}, axis_part(x, x.rank() - 1, s_.units * i, s_.units));
  }
  std::vector<Tensor> get(CellArray array, int64_t count, int64_t first = 0) const {
    std::vector<Tensor> values;
    for (int64_t i = first; i < first + count; ++i)
      values.push_back(broadcast_to(load({array, i}), slot_shape()));
    return values;
  }

  static void for_units(const std::function<void()> &body) { body(); }
  Tensor load(const CellSlot &slot) const { return slots_.at(slot); }
  void store(const CellSlot &slot, const Tensor &x) { slots_[slot] = x; }
  Tensor zero() const { return scalar_like(weights_, 0); }
  Tensor if_active(const Tensor &x, const std::optional<CellSlot> &other) const {
    return active_ ? where(active_, x, other ? load(*other) : zero()) : x;
  }
  static Tensor activate(const GateActivation &f, const Tensor &x) { return f(x); }
  static Tensor clipped(const Tensor &x, double limit) { return clip(x, -limit, limit); }
  static Tensor if_positive(const Tensor &margin, const Tensor &x) {
    return where(less_equal(margin, 0), 0, x);
  }

  void multiply(const CellProduct &product) {
    set_columns(CellArray::products, matmul(load(product.left), transpose(rows_of(product))),
                product.gates);
  }
  void multiply_back(const CellProduct &product, CellArray target) {
    bool is_apart = s_.cell.kind == RecurrentCell::Kind::gru_reset_after;
    Tensor errors = concatenate(get(is_apart ? CellArray::dproducts : CellArray::dprojected,
                                    product.gates, product.first_gate),
                                1);
    Tensor result = matmul(errors, rows_of(product));
    store({target, 0}, target == CellArray::carried ? result + load({target, 0}) : result);
  }

private:
  Tensor rows_of(const CellProduct &product) const {
    return axis_part(weights_, 0, s_.units * product.first_gate, s_.units * product.gates);
  }

  const RecurrenceSizes &s_;
  int64_t direction_;
  Tensor weights_, active_;
  std::map<CellSlot, Tensor> slots_;
};

/// Like `scan_steps`, but `body` gets the time step, and the outputs are in the order of time.
std::vector<Tensor> scan_in_time(const Dim &steps, bool is_reversed,
                                 const std::vector<Tensor> &initial, const CountedBody &body) {
  std::vector<Tensor> results =
      scan_steps(steps, initial, [&](const Tensor &count, const std::vector<Tensor> &carried) {
        return body(is_reversed ? (steps - 1) - count : count, carried);
      });
  for (size_t i = initial.size(); is_reversed && i < results.size(); ++i)
    results[i] = flip(results[i], 0);
  return results;
}

/// One direction's trace, with an axis of size 1 for it.
Tensor trace_of_direction(const RecurrenceCore &op, int64_t direction) {
  RecurrenceSizes s(op);
  StepTensors machine(s, direction);
  if (op.candidate_bias)
    machine.set(CellArray::candidate_bias, {machine.own(op.candidate_bias, 0, {s.units})});
  Tensor projected = machine.own(op.projected, 2, {s.steps, s.batch, op.projected.dim(3)});
  int64_t states = s.cell.states(), slots = s.trace_shape()[0].value();
  auto body = [&](const Tensor &step, const std::vector<Tensor> &previous) {
    machine.start(step);
    machine.set(CellArray::previous, previous);
    machine.set_columns(CellArray::projected, take(projected, step, 0), s.cell.gates());
    CellStep(s.cell, machine).forward();
    std::vector<Tensor> next = machine.get(CellArray::next, states);
    return joined(next, next, machine.get(CellArray::gates, slots - states));
  };
  std::vector<Tensor> initial = machine.own_states(op.initial);
  std::vector<Tensor> results =
      scan_in_time(s.steps, runs_in_reverse(s.direction, direction), initial, body);
  std::vector<Tensor> parts;
  for (int64_t slot = 0; slot < slots; ++slot) {
    Tensor end =
        broadcast_to(slot < states ? initial[slot] : machine.zero(), {1, s.batch, s.units});
    parts = joined(std::move(parts), std::vector{end, results[states + slot], end});
  }
  return reshape(concatenate(parts, 0), {slots, s.steps + 2, s.batch, 1, s.units});
}

/// One direction's gradients of the initial states, followed by its `dprojected`, and any
/// `dproducts` of its own.
std::vector<Tensor> gradients_of_direction(const RecurrenceGradient &op, int64_t direction) {
  RecurrenceSizes s(op);
  StepTensors machine(s, direction);
  bool is_reversed = runs_in_reverse(s.direction, direction);
  Tensor dy = machine.own(op.dy, 2, {s.steps, s.batch, s.units});
  Tensor trace = machine.own(op.trace, 3, {op.trace.dim(0), s.steps + 2, s.batch, s.units});
  int64_t states = s.cell.states();
  auto body = [&](const Tensor &step, const std::vector<Tensor> &carried) {
    auto read = [&](CellArray array, int64_t first, int64_t count, int64_t offset) {
      Tensor position = step + offset;
      for (int64_t i = 0; i < count; ++i)
        machine.store({array, i}, reshape(take(axis_part(trace, 0, first + i, 1), position, 1),
                                          machine.slot_shape()));
    };
    machine.start(step);
    read(CellArray::previous, 0, states, is_reversed ? 2 : 0);
    read(CellArray::next, 0, states, 1);
    read(CellArray::gates, states, s.cell.saved_gates(), 1);
    machine.set(CellArray::dy, {take(dy, step, 0)});
    machine.set(CellArray::carried, carried);
    CellStep(s.cell, machine).backward();
    std::vector<Tensor> results = machine.get(CellArray::carried, states);
    results.push_back(concatenate(machine.get(CellArray::dprojected, s.cell.gates()), 1));
    if (s.cell.kind == RecurrentCell::Kind::gru_reset_after)
      results.push_back(concatenate(machine.get(CellArray::dproducts, s.cell.gates()), 1));
    return results;
  };
  return scan_in_time(s.steps, !is_reversed, machine.own_states(op.dlast), body);
}

} // namespace

TensorType RecurrenceCore::infer() const {
  return {projected.dtype(), RecurrenceSizes(*this).trace_shape()};
}

Tensor RecurrenceCore::decompose() const {
  std::vector<Tensor> traces(direction_count(direction));
  for (int64_t number = 0; number < direction_count(direction); ++number)
    traces[number] = trace_of_direction(*this, number);
  return traces.size() == 1 ? traces[0] : concatenate(traces, 3);
}

TensorType RecurrenceGradient::infer() const {
  return {trace.dtype(), {GradientSections(RecurrenceSizes(*this)).size}};
}

Tensor RecurrenceGradient::decompose() const {
  std::vector<std::vector<Tensor>> results(direction_count(direction));
  for (int64_t number = 0; number < direction_count(direction); ++number)
    results[number] = gradients_of_direction(*this, number);
  std::vector<Tensor> sections;
  for (size_t i = 0; i < results[0].size(); ++i) {
    std::vector<Tensor> parts;
    parts.reserve(results.size());
    for (const std::vector<Tensor> &own : results) parts.push_back(own[i]);
    sections.push_back(flatten_from(concatenate(parts, i < dlast.size() ? 0 : 2), 0));
  }
  std::ranges::rotate(sections, sections.begin() + std::ssize(dlast));
  return reshape(concatenate(sections, 0), infer().shape);
}

} // namespace sartor::ops
