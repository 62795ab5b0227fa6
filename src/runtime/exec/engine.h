#pragma once

#include "runtime/exec/inputs.h"
#include "runtime/exec/list.h"

namespace sartor {

/// Where a run's outputs go, each by its position among the ports.
class OutputSink {
public:
  virtual ~OutputSink() = default;

  /// Memory for a tensor of the type and shape of `unplaced`, or null to have it thrown away.
  virtual std::byte *place(int position, const ArrayView &unplaced) = 0;
  /// The same for a variable whose old value the run reads no more, and which it is sure to change.
  virtual std::byte *overwrite(int position, const ArrayView &unplaced) {
    return place(position, unplaced);
  }
  /// For a variable of which the run changes parts: memory that holds its value.
  virtual std::byte *update(int /*position*/) { return nullptr; }
  /// Told before the run changes these bytes of such memory.
  virtual void preserve(std::span<std::byte> /*bytes*/) {}
  /// For a list or an optional. The engine's `type` says which, where a model's own may not.
  virtual void give(int position, const List &list, const TensorType &type) = 0;
  /// Told before the first step of a tensor that is placed later. Sizes that depend on data are -1.
  virtual void foresee(int /*position*/, std::span<const int64_t> /*shape*/) {}
  /// Asked before the first step, and before variables change. `is_complete` once all is placed.
  virtual bool wants_run(bool /*is_complete*/) { return true; }
  /// Told where a run starts again on another variant.
  virtual void restart() {}
};

/// What runs one variant of a function: a plan, or the reference interpreter.
class Engine {
public:
  virtual ~Engine() = default;

  /// Takes one value for each of `inputs`, and checks them.
  virtual void run(std::span<const InputValue> values, OutputSink &sink) = 0;

  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

/// Sets what a long loop calls now and then. It stops the run by throwing.
void set_interrupt_check(void (*check)());
/// Called in each turn of a loop.
void poll_interrupt();

} // namespace sartor
