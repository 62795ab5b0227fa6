// Connects one run to its variant, to the variables and to the caller's outputs.
#include "runtime/state/program_state.h"

#include "runtime/exec/images.h"
#include "runtime/state/undo_log.h"
#include "support/message.h"
#include "support/suggestion.h"

namespace sartor {
namespace {

/// The values of the function's input slots, with a snapshot of the variables.
class RunSlots {
public:
  RunSlots(const Function &function, std::span<const NamedInput> inputs, const Variables &variables)
      : values(function.arrange(inputs)), snapshot_(variables.snapshot()) {
    views_.reserve(snapshot_.size());
    for (size_t i = 0; i < snapshot_.size(); ++i) {
      views_.push_back(variables.view(i, snapshot_[i]));
      values[values.size() - snapshot_.size() + i] = {InputValue::Kind::tensor,
                                                      {&views_[i], 1},
                                                      variables.is_on_device(i) ? snapshot_[i].get()
                                                                                : nullptr};
    }
  }

  RunVector<InputValue> values;

private:
  RunVector<Variables::Memory> snapshot_;
  RunVector<ArrayView> views_;
};

/// Sends each of an engine's outputs to the caller, or to the variable that it assigns.
class Router : public OutputSink {
public:
  Router(const std::vector<int> &slots, int visible, OutputSink &caller, Variables &variables)
      : slots_(slots), visible_(visible), caller_(caller), variables_(variables) {}

  std::byte *place(int position, const ArrayView &unplaced) override {
    if (slots_[position] < visible_) return caller_.place(slots_[position], unplaced);
    return variables_.spare(assigned_.emplace_back(slots_[position] - visible_));
  }
  std::byte *overwrite(int position, const ArrayView &unplaced) override {
    if (!overwriting_) overwriting_ = variables_.begin_overwriting();
    std::byte *own = variables_.unshared(slots_[position] - visible_);
    return own ? own : place(position, unplaced);
  }
  std::byte *update(int position) override {
    if (!overwriting_) overwriting_ = variables_.begin_overwriting();
    size_t number = slots_[position] - visible_;
    std::byte *own = variables_.unshared(number);
    return own ? own : variables_.spare_copy(assigned_.emplace_back(number));
  }
  void preserve(std::span<std::byte> bytes) override { undo_log_.preserve(bytes); }
  void give(int position, const List &list, const TensorType &type) override {
    caller_.give(slots_[position], list, type);
  }
  void foresee(int position, std::span<const int64_t> shape) override {
    caller_.foresee(slots_[position], shape);
  }
  bool wants_run(bool is_complete) override { return caller_.wants_run(is_complete); }

  void commit() {
    variables_.commit(assigned_);
    undo_log_.forget();
  }

private:
  const std::vector<int> &slots_;
  int visible_;
  OutputSink &caller_;
  Variables &variables_;
  RunVector<size_t> assigned_;
  std::optional<Variables::Overwriting> overwriting_;
  /// Declared last, so that a rollback happens while readers are still blocked.
  UndoLog undo_log_;
};

/// Makes arrays that the caller owns.
class OwnedOutputs : public OutputSink {
public:
  OwnedOutputs(const std::vector<Port> &ports, std::vector<OutputMemory> &memory)
      : memory_(memory), tiny_(std::ssize(ports)) {
    memory.resize(ports.size());
    values.reserve(ports.size());
    for (const Port &port : ports) values.emplace_back(port.name, PortValue());
  }

  std::byte *place(int position, const ArrayView &unplaced) override {
    auto hand_out = [&](std::byte *bytes, const std::shared_ptr<const void> &owner) {
      Ints shape(unplaced.shape().begin(), unplaced.shape().end());
      values[position].second = Array::view(unplaced.dtype(), std::move(shape), bytes, owner);
      return bytes;
    };
    int64_t size = unplaced.byte_size();
    if (size <= TinyOutputs::max_bytes) return hand_out(tiny_.take(), tiny_.owner());
    std::shared_ptr<std::byte> memory = memory_[position].take(size);
    std::byte *bytes = memory.get();
    return hand_out(bytes, std::move(memory));
  }
  void give(int position, const List &list, const TensorType &type) override {
    values[position].second = list.to_port(type);
  }

  NamedValues values;

private:
  std::vector<OutputMemory> &memory_;
  TinyOutputs tiny_;
};

/// Stops a plan before its first step, once it has checked the sizes of the inputs.
class ChecksOnly : public OutputSink {
public:
  std::byte *place(int /*position*/, const ArrayView & /*unplaced*/) override { return nullptr; }
  void give(int /*position*/, const List & /*list*/, const TensorType & /*type*/) override {}
  bool wants_run(bool /*is_complete*/) override { return false; }
};

} // namespace

Function &ProgramState::function(std::string_view name) const {
  for (const auto &function : code.functions)
    if (function->name == name) return *function;
  std::vector<std::string> names, quoted;
  for (const auto &other : code.functions) quoted.push_back(quote(names.emplace_back(other->name)));
  fail("unknown function ", quote(name), ": expected ", join(quoted), suggestion(name, names));
}

void ProgramState::run(Function &function, std::span<const NamedInput> inputs,
                       OutputSink &outputs) {
  std::unique_lock<std::mutex> turn;
  if (function.may_assign()) turn = std::unique_lock(variables.writer_mutex());
  RunSlots slots(function, inputs, variables);
  // A failed attempt changes no variable, so the run can start again on another variant.
  for (Findings findings;; outputs.restart()) {
    std::shared_ptr<const Function::Wired> variant = function.variant_for(slots.values, findings);
    Router router(variant->output_slots, std::ssize(function.signature.outputs), outputs,
                  variables);
    try {
      variant->engine->run(variant->inputs_among(slots.values), router);
    } catch (const Error &error) {
      if (Function::learn(*variant, error, findings)) continue;
      throw;
    }
    if (outputs.wants_run(true)) router.commit();
    return;
  }
}

NamedValues ProgramState::run(Function &function, const NamedValues &inputs) {
  auto workspace = function.workspaces.borrow();
  PoolAllocator::Scope scope(workspace->pool_allocator);
  OwnedOutputs outputs(function.signature.outputs, workspace->output_memory);
  if (function.signature.details.empty())
    run(function, InputViews(inputs).inputs, outputs);
  else
    run(function, InputViews(with_planar_images(inputs, function.signature)).inputs, outputs);
  return std::move(outputs.values);
}

NamedValues ProgramState::run(Function &function, const NamedArrays &inputs) {
  if (!function.signature.details.empty())
    return run(function, NamedValues(inputs.begin(), inputs.end()));
  auto workspace = function.workspaces.borrow();
  PoolAllocator::Scope scope(workspace->pool_allocator);
  RunVector<ArrayView> arrays;
  RunVector<NamedInput> views;
  arrays.reserve(inputs.size()); // So that the spans over it stay valid.
  views.reserve(inputs.size());
  for (const auto &[name, array] : inputs)
    views.push_back({name, {InputValue::Kind::tensor, {&arrays.emplace_back(array), 1}}});
  OwnedOutputs outputs(function.signature.outputs, workspace->output_memory);
  run(function, views, outputs);
  return std::move(outputs.values);
}

void ProgramState::prepare(Function &function, const NamedValues &inputs) {
  NamedValues values = with_planar_images(inputs, function.signature);
  InputViews views(values);
  RunSlots slots(function, views.inputs, variables);
  Findings findings;
  std::shared_ptr<const Function::Wired> variant = function.variant_for(slots.values, findings);
  bind_inputs(variant->engine->inputs, variant->inputs_among(slots.values));
  if (!variant->guards.strict_nodes.empty() && !variant->executables.empty()) {
    try {
      ChecksOnly sink;
      variant->engine->run(variant->inputs_among(slots.values), sink);
    } catch (const Error &error) {
      // Leave any other error for a run to report. This machine may not even be able to run the
      // code.
      if (Function::learn(*variant, error, findings))
        variant = function.variant_for(slots.values, findings);
    }
  }
  function.compile_other_guesses(*variant, slots.values);
}

} // namespace sartor
