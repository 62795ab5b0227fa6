// `recurrence_core` and `recurrence_gradient`: the sequential parts of `rnn`, `gru` and `lstm`, as
// internal ops that a back end may keep. All else in those layers is large matmuls.
//
// `recurrence_core` takes `projected`, [steps, batch, directions, gates * units], which includes
// the biases. `initial` has each state as [directions, batch, units], and the optional `active` is
// [steps, batch, 1]. A GRU that resets after its matmul has a `candidate_bias`, [directions,
// units].
//
// Its result is the trace, [slots, steps + 2, batch, directions, units]. The slots are the states
// after each step, followed with `saves_gates` by the cell's saved gates. Step t is at position
// t + 1, and both ends hold the initial states and zeros. So in either direction, the states before
// all steps are a slice of the trace. An inactive step keeps the states, and its gates are zeros.
//
// `recurrence_gradient` takes the gradients of the outputs, [steps, batch, directions, units], and
// of the last states. A kernel has one result, so it gives the `GradientSections` in one vector.
#pragma once

#include "graph/ops.h"
#include "graph/recurrence/cell.h"

namespace sartor {

/// Throws unless `direction` is "forward", "reverse" or "bidirectional".
int64_t direction_count(const std::string &direction);
inline bool runs_in_reverse(const std::string &direction, int64_t number) {
  return number == 1 || direction == "reverse";
}
/// Whether each sequence of `x` takes each step, as [steps, batch, 1]. Null if all always do.
Tensor active_steps(const Tensor &x, const Tensor &lengths, const Tensor &mask);

/// What `recurrence_core` and `recurrence_gradient` have in common.
struct RecurrenceSizes {
  explicit RecurrenceSizes(const ops::RecurrenceCore &op);
  explicit RecurrenceSizes(const ops::RecurrenceGradient &op);
  /// `node` must be one of the two ops.
  explicit RecurrenceSizes(const Node &node);

  Shape state_shape() const { return {directions, batch, units}; }
  Shape trace_shape() const;

  RecurrentCell cell;
  Tensor weights, peepholes, active;
  std::string direction;
  int64_t directions;
  Dim steps, batch, units;

private:
  template <typename Op>
  RecurrenceSizes(const Op &op, const Tensor &sequence);
};

/// The parts of the result of `recurrence_gradient`.
struct GradientSections {
  explicit GradientSections(const RecurrenceSizes &sizes);

  /// The shapes of `dprojected` and of `dproducts`, and of the gradients of all initial states.
  Shape gates_shape, states_shape;
  /// Where the sections start. `dprojected` starts at 0, and so does `dproducts` if they are equal.
  Dim dproducts, dinitial;
  Dim size;
};

/// Whether `node` is an `rnn`, a `gru` or an `lstm` that `build_recurrence_core` takes.
bool has_recurrence_core(const Node &node, bool saves_gates);
/// Builds the node's input projection and its `recurrence_core`, and gives the trace.
Tensor build_recurrence_core(const Node &node, bool saves_gates);
/// The results of that node, from its trace.
std::vector<Tensor> sequence_results(const Tensor &trace);
/// From the gradients of the `sequence_results`, builds those of the operands of the trace's op.
/// Returns the operands and their gradients.
std::pair<std::vector<Tensor>, std::vector<Tensor>> core_gradients(const Tensor &trace,
                                                                   const std::vector<Tensor> &dys);

/// `count` entries of an axis, from `start` on.
Tensor axis_part(const Tensor &x, int64_t axis, const Dim &start, const Dim &count);

} // namespace sartor
