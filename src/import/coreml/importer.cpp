// A program's functions: their inputs, states and outputs.
#include "import/coreml/importer.h"

#include "import/common/random.h"
#include "import/coreml/inputs.h"
#include "import/coreml/rules.h"

#include <mutex>

namespace sartor::coreml {
namespace {

struct Survey {
  void add(const Block &block, int opset) {
    for (const Operation &operation : block.operations) {
      if (!find_rule(operation.type, opset))
        problems.push_back(message(source_loc_of(operation), ": expected a supported op, got ",
                                   why_unsupported(operation.type, opset)));
      has_random_ops = has_random_ops || operation.type.starts_with("random_");
      for (const Block &inner : operation.blocks) add(inner, opset);
    }
  }

  std::vector<std::string> problems;
  bool has_random_ops = false;
};

using States = std::map<std::string, Tensor>;
using Arguments = std::vector<std::pair<TypedName, Tensor>>;

/// Functions share a state that has one name and one type in both.
Tensor state_variable(const Import &import, States &states, const Function &function,
                      const TypedName &state) {
  DType stated = state.type.element->dtype;
  DType dtype = import.options.round_float16 || !is_float(stated) ? stated : working_type(stated);
  const Ints &shape = constant_shape(state.type);
  for (const std::string &name : {state.name, message(function.name, "/", state.name)}) {
    auto [entry, is_new] = states.try_emplace(name);
    if (is_new)
      name_tensor(name, entry->second = variable(import.graph, name, Array::zeros(dtype, shape),
                                                 std::string(state_role)));
    if (entry->second.type() == TensorType{dtype, to_shape(shape)}) return entry->second;
  }
  fail("expected each state once, got ", quote(state.name), " again");
}

Arguments add_arguments(Import &import, States &states, Graph &graph, const Function &function) {
  Arguments arguments = add_inputs(graph, function, import.largest_sizes);
  for (const TypedName &input : function.body.inputs)
    if (input.type.kind == Type::Kind::state)
      in_context(message("state ", quote(input.name)), [&] {
        arguments.emplace_back(input, state_variable(import, states, function, input));
      });
  return arguments;
}

struct Output {
  std::string name;
  Tensor value;
  PortDetails details;
};

/// Returns each output once, with the type that the description gives it.
std::vector<Output> add_body(Scope &scope, const Function &function, const Arguments &arguments) {
  for (const auto &[input, tensor] : arguments)
    scope.define(input.name, input.type.kind == Type::Kind::state
                                 ? Held{.state = tensor}
                                 : Scope::held(with_type(tensor, input.type.element->dtype)));
  for (const Operation &operation : function.body.operations) scope.add(operation);
  std::vector<Output> outputs;
  std::vector<Feature> features = function.outputs;
  for (const std::string &name : function.body.outputs) {
    if (std::ranges::find(outputs, name, &Output::name) != outputs.end()) continue;
    SourceLoc source_loc{"output", name};
    SourceLocScope at_output(scope.function, source_loc);
    const Held &held = in_context(source_loc, [&]() -> const Held & { return scope.find(name); });
    if (!held.stored) fail(source_loc, ": expected numbers, got text or a state");
    const Feature &feature = feature_named(features, name);
    Tensor value = held.stored;
    if (value.type().is_tensor()) value = with_type(value, feature.dtype.value_or(held.dtype));
    outputs.push_back({name, value, {feature.image, held.texts}});
  }
  return outputs;
}

void add_function(Import &import, States &states, const Function &function,
                  const std::string &name) {
  Graph graph = import.graph.function(name);
  Scope scope(import, graph, function.opset, name == main_function ? "" : name + "/");
  for (const Output &output :
       add_body(scope, function, add_arguments(import, states, graph, function))) {
    graph.output(output.name, output.value);
    if (output.details != PortDetails()) graph.describe(output.name, output.details);
  }
}

/// A placeholder graph, for a model that can be imported only when a run's inputs decide its ranks.
Graph deferred_model(const std::shared_ptr<Model> &model, const Import &failed) {
  const Function &function = model->program.functions[0];
  model->open_weight_files(function.body);
  Import outer{*model, failed.options, Graph(), failed.known};
  States states;
  Arguments arguments = add_arguments(outer, states, outer.graph, function);
  std::vector<Tensor> operands;
  std::vector<TypedName> inputs;
  for (const auto &[input, tensor] : arguments) inputs.push_back(input), operands.push_back(tensor);
  if (failed.random_counter) operands.push_back(add_random_counter(outer.graph));
  std::vector<std::string> names;
  std::vector<TensorType> types;
  std::vector<Feature> features = function.outputs;
  for (const std::string &name : function.body.outputs) {
    if (contains(names, name)) continue;
    names.push_back(name);
    types.push_back({feature_named(features, name).dtype.value_or(DType::float32),
                     {},
                     Container::tensor,
                     RankKind::unknown});
  }
  std::vector<Tensor> results = deferred(operands, join(types, " "));
  for (size_t i = 0; i < names.size(); ++i) outer.graph.output(names[i], results[i]);
  expansion_of(outer.graph) = [=, options = failed.options, mutex = std::make_shared<std::mutex>()](
                                  const std::vector<Tensor> &given, KnownValues &known) {
    std::scoped_lock lock(*mutex);
    Import import{*model, options, graph_of(given[0]), known, given.back()};
    Scope scope(import, import.graph, model->program.functions[0].opset, "");
    Arguments bound;
    for (size_t i = 0; i < inputs.size(); ++i) bound.emplace_back(inputs[i], given[i]);
    std::vector<Tensor> values;
    for (const Output &output : add_body(scope, model->program.functions[0], bound))
      values.push_back(with_type(output.value, types[values.size()].dtype));
    return values;
  };
  return outer.graph;
}

/// The function that is the graph's main one.
const Function &main_of(const Program &program) {
  for (const std::string &name : {std::string(main_function), program.default_function})
    if (auto found = std::ranges::find(program.functions, name, &Function::name);
        found != program.functions.end())
      return *found;
  if (program.functions.empty()) fail("expected a program with a function, got one with none");
  return program.functions[0];
}

} // namespace

Graph import_model(Model model, const ImportOptions &options) {
  const std::vector<Function> &functions = model.program.functions;
  Survey survey;
  for (const Function &function : functions) survey.add(function.body, function.opset);
  if (survey.problems.size() == 1) fail(survey.problems[0]);
  if (!survey.problems.empty())
    fail(survey.problems.size(), " problems:\n  ", join(survey.problems, "\n  "));

  GuardBuilder none;
  KnownValues known(none);
  Import import{model, options, Graph(), known};
  if (survey.has_random_ops) import.random_counter = add_random_counter(import.graph);
  States states;
  auto add = [&](const Function &function, const std::string &name) {
    if (functions.size() == 1) return add_function(import, states, function, name);
    in_context(message("function ", quote(function.name)),
               [&] { add_function(import, states, function, name); });
  };
  try {
    add(main_of(model.program), std::string(main_function));
    for (const Function &function : functions)
      if (function.name != main_function) add(function, function.name);
  } catch (const NeedsInputs &need) {
    if (functions.size() > 1)
      fail("expected known ranks in a model of several functions, got one that depends on ",
           need.what());
    return deferred_model(std::make_shared<Model>(std::move(model)), import);
  }
  return import.graph;
}

} // namespace sartor::coreml
