// Implements `Program` of sartor/program.h.
#include "runtime/state/program_state.h"
#include "support/dtype/sparse_array.h"
#include "support/message.h"

namespace sartor {
namespace {

template <typename Inputs>
NamedArrays run_tensors(ProgramState &state, Function &function, const Inputs &inputs) {
  for (const Port &port : function.signature.outputs)
    if (!port.type.is_tensor())
      fail("output ", quote(port.name), ": expected a tensor, got ", port.type,
           ", which run_values gives");
  std::vector<NamedArrays::Entry> arrays;
  arrays.reserve(function.signature.outputs.size());
  for (auto &[name, value] : state.run(function, inputs))
    arrays.emplace_back(std::move(name), std::get<Array>(std::move(value)));
  return NamedArrays::from(std::move(arrays));
}

NamedValues copied(NamedValues values) {
  for (auto &[name, value] : values) {
    if (auto *array = std::get_if<Array>(&value)) *array = array->copy();
    if (auto *list = std::get_if<std::vector<Array>>(&value))
      for (Array &array : *list) array = array.copy();
  }
  return values;
}

template <typename Run>
auto enqueue(ProgramState &state, Run run) {
  std::packaged_task<decltype(run())()> task(std::move(run));
  auto future = task.get_future();
  state.queue.get().add(std::packaged_task<void()>(std::move(task)));
  return future;
}

} // namespace

NamedArrays Program::run(const NamedArrays &inputs, std::string_view function) const {
  return run_tensors(*state_, state_->function(function), inputs);
}

NamedValues Program::run_values(const NamedValues &inputs, std::string_view function) const {
  return state_->run(state_->function(function), inputs);
}

std::future<NamedArrays> Program::run_async(const NamedArrays &inputs,
                                            std::string_view function) const {
  return enqueue(*state_, [&state = *state_, name = std::string(function),
                           values = copied({inputs.begin(), inputs.end()})]() mutable {
    return run_tensors(state, state.function(name), std::exchange(values, {}));
  });
}

std::future<NamedValues> Program::run_values_async(const NamedValues &inputs,
                                                   std::string_view function) const {
  return enqueue(
      *state_, [&state = *state_, name = std::string(function), values = copied(inputs)]() mutable {
        return state.run(state.function(name), std::exchange(values, {}));
      });
}

void Program::prepare(const NamedValues &inputs, std::string_view function) const {
  state_->prepare(state_->function(function), inputs);
}

std::vector<std::string> Program::functions() const {
  std::vector<std::string> names;
  names.reserve(state_->code.functions.size());
  for (const auto &function : state_->code.functions) names.push_back(function->name);
  return names;
}

const std::vector<Port> &Program::inputs(std::string_view function) const & {
  return state_->function(function).signature.inputs;
}

const std::vector<Port> &Program::default_inputs(std::string_view function) const & {
  return state_->function(function).signature.default_inputs;
}

const std::vector<Port> &Program::outputs(std::string_view function) const & {
  return state_->function(function).signature.outputs;
}

PortDetails Program::details(const std::string &name, std::string_view function) const {
  const Signature &ports = state_->function(function).signature;
  return find_details(ports.details, joined(ports.inputs, ports.default_inputs, ports.outputs),
                      name);
}

int Program::threads() const { return state_->code.threads; }
const std::string &Program::cpu() const & { return state_->code.cpu; }
const std::vector<std::string> &Program::cpus() const & { return state_->code.cpus; }

const std::string &Program::device() const & { return state_->code.device; }
std::string Program::precision() const { return state_->code.precision; }

std::vector<KernelPlacement> Program::placement(std::string_view function) const {
  std::vector<KernelPlacement> all;
  auto own = std::ranges::find(cpus(), cpu()) - cpus().begin();
  for (const Variant &variant : state_->function(function).variants())
    if (!variant.executables.empty())
      all = joined(std::move(all), placement_of(variant.executables[own]));
  return all;
}

NamedArrays Program::variables() const {
  NamedArrays copies;
  for (const auto &[name, array] : state_->variables.current())
    copies.set(name, compact_copy(array));
  return copies;
}

void Program::set_variable(const std::string &name, const Array &value) {
  set_variables({{name, value}});
}

void Program::set_variables(const NamedArrays &values) {
  state_->variables.set(
      std::vector<std::pair<std::string_view, ArrayView>>(values.begin(), values.end()));
}

Array Program::variable(const std::string &name) const {
  return compact_copy(state_->variables.current(name));
}

void Program::reset_state() { state_->variables.reset_state(); }

Program Program::clone() const {
  return Program(std::make_shared<ProgramState>(state_->code, state_->variables.current()));
}

} // namespace sartor
