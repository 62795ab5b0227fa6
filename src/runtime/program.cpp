#include "runtime/program_state.h"

#include "base/message.h"

namespace sartor {
namespace {

std::vector<Port> without_variables(std::vector<Port> ports) {
  std::erase_if(ports, [](const Port &port) { return port.name.starts_with(variable_prefix); });
  return ports;
}

} // namespace

CompiledFunction::CompiledFunction(std::string name, std::shared_ptr<Engine> compiled)
    : name(std::move(name)), engine(std::move(compiled)), inputs(without_variables(engine->inputs)),
      outputs(without_variables(engine->outputs)),
      assigns(outputs.size() != engine->outputs.size()) {}

const CompiledFunction &ProgramState::function(std::string_view name) const {
  auto found = std::ranges::find(functions, name, &CompiledFunction::name);
  if (found != functions.end()) return *found;
  std::vector<std::string> names;
  names.reserve(functions.size());
  for (const CompiledFunction &other : functions) names.push_back(quote(other.name));
  fail("unknown function ", quote(name), ": expected ", join(names));
}

NamedValues ProgramState::run(const CompiledFunction &function, const NamedValues &inputs) {
  std::unique_lock turn(assigning_mutex_, std::defer_lock);
  if (function.assigns) turn.lock();
  NamedArrays current = variables();
  if (current.size() == 0) return function.engine->run(inputs);

  NamedValues all = inputs;
  for (const auto &[name, array] : current) all.emplace_back(message(variable_prefix, name), array);
  NamedValues outputs = function.engine->run(all);
  std::scoped_lock lock(variables_mutex_);
  std::erase_if(outputs, [&](const auto &output) {
    if (!output.first.starts_with(variable_prefix)) return false;
    variables_.set(output.first.substr(variable_prefix.size()), std::get<Array>(output.second));
    return true;
  });
  return outputs;
}

NamedArrays ProgramState::variables() {
  std::scoped_lock lock(variables_mutex_);
  return variables_;
}

void ProgramState::set_variable(const std::string &name, const Array &value) {
  std::scoped_lock lock(assigning_mutex_, variables_mutex_);
  TensorType type = type_of(variables_.at(name));
  if (type != type_of(value))
    fail("variable ", quote(name), ": expected ", type, ", got ", type_of(value));
  variables_.set(name, value.copy());
}

NamedArrays Program::run(const NamedArrays &inputs, std::string_view function) const {
  for (const Port &port : outputs(function))
    if (!port.type.is_tensor())
      fail("output ", quote(port.name), ": expected a tensor, got ", port.type,
           ", which run_values gives");
  NamedArrays arrays;
  for (auto &[name, value] : run_values({inputs.begin(), inputs.end()}, function))
    arrays.set(std::move(name), std::get<Array>(std::move(value)));
  return arrays;
}

NamedValues Program::run_values(const NamedValues &inputs, std::string_view function) const {
  return state_->run(state_->function(function), inputs);
}

std::vector<std::string> Program::functions() const {
  std::vector<std::string> names;
  names.reserve(state_->functions.size());
  for (const CompiledFunction &function : state_->functions) names.push_back(function.name);
  return names;
}

const std::vector<Port> &Program::inputs(std::string_view function) const {
  return state_->function(function).inputs;
}

const std::vector<Port> &Program::default_inputs(std::string_view function) const {
  return state_->function(function).engine->default_inputs;
}

const std::vector<Port> &Program::outputs(std::string_view function) const {
  return state_->function(function).outputs;
}

int Program::threads() const { return state_->threads; }

NamedArrays Program::variables() const {
  NamedArrays copies;
  for (const auto &[name, array] : state_->variables()) copies.set(name, array.copy());
  return copies;
}

void Program::set_variable(const std::string &name, const Array &value) {
  state_->set_variable(name, value);
}

Program Program::clone() const {
  return Program(
      std::make_shared<ProgramState>(state_->functions, state_->variables(), state_->threads));
}

} // namespace sartor
