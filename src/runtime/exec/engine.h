// The interface between a function and whatever runs it: a compiled plan or the interpreter. A port
// is a named input or output. A variant is a function compiled for some class of inputs; see
// guards.h.
#pragma once

#include "runtime/exec/inputs.h"
#include "runtime/exec/list.h"

namespace sartor {

/// Receives a run's outputs. `position` is an index into the engine's output ports.
class OutputSink {
public:
  virtual ~OutputSink() = default;

  /// Returns memory for a tensor with the dtype and shape of `unplaced`, which has no data, or null
  /// to discard the output. The memory must stay valid until the run ends.
  virtual std::byte *place(int position, const ArrayView &unplaced) = 0;
  /// Like `place`, for the new value of a variable. It is called only once the run cannot fail and
  /// is done with the old value, so the sink may return the old value's memory.
  virtual std::byte *overwrite(int position, const ArrayView &unplaced) {
    return place(position, unplaced);
  }
  /// For a variable that the run updates in part: returns memory that holds its current value.
  virtual std::byte *update(int /*position*/) { return nullptr; }
  /// Called before the run changes these bytes of memory from `update`, so that they can be
  /// restored.
  virtual void preserve(std::span<std::byte> /*bytes*/) {}
  /// Delivers a list or an optional; `type` says which, since the model's declared type may not.
  /// The list's arrays last only for the run, so the sink must copy them.
  virtual void give(int position, const List &list, const TensorType &type) = 0;
  /// Called before the first step for each tensor that is placed later. Data-dependent sizes are
  /// -1.
  virtual void foresee(int /*position*/, std::span<const int64_t> /*shape*/) {}
  /// A plan asks this before its first step, and false ends the run without an error. A program
  /// asks again after any engine's run, and false leaves the variables unchanged. `is_complete`
  /// says that every output has been placed.
  virtual bool wants_run(bool /*is_complete*/) { return true; }
  /// Called when the run restarts on another variant.
  virtual void restart() {}
};

/// Runs one variant of a function, by a compiled plan or by the reference interpreter.
class Engine {
public:
  virtual ~Engine() = default;

  /// Takes one value for each of `inputs`, in order. Throws if one does not fit its port.
  virtual void run(std::span<const InputValue> values, OutputSink &sink) = 0;

  /// These include the variables; see `variable_port_name`.
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

/// Sets the process's callback for long loops, or with null removes it. The callback stops the run
/// by throwing.
void set_interrupt_check(void (*check)());
/// Called in each iteration of a graph's loop. Calls that callback at most every 100 ms on each
/// thread.
void poll_interrupt();

} // namespace sartor
