#include "import/torch/importer.h"

#include "import/common/random.h"
#include "import/torch/alias.h"
#include "import/torch/format/json.h"
#include "import/torch/inputs.h"
#include "import/torch/rules.h"

namespace sartor::torch {
namespace {

/// A null tensor for None and for a string.
Tensor output_tensor(const Graph &graph, const Value &value) {
  switch (value.kind) {
  case Value::Kind::none:
  case Value::Kind::text: return {};
  case Value::Kind::tensor: return value.tensor;
  case Value::Kind::flag: return number_tensor(graph, value, DType::boolean);
  case Value::Kind::integer: return number_tensor(graph, value, DType::int64);
  case Value::Kind::real: return number_tensor(graph, value, DType::float64);
  default: fail("expected a tensor or a number as an output, got ", value);
  }
}

/// Lists the first node of each op that failed.
[[noreturn]] void refuse_nodes(const std::vector<Unsupported> &unsupported) {
  std::set<std::string> ops;
  std::vector<std::string> lines;
  for (const auto &[node, reason] : unsupported)
    if (ops.insert(node.op).second) lines.push_back(message(node, ": ", reason));
  if (lines.size() == 1) fail(lines[0]);
  fail(lines.size(), " problems:\n  ", join(lines, "\n  "));
}

/// The variables that a program needs. They must exist before its nodes are built, and only
/// building those shows which they are.
struct ProgramVariables {
  std::set<const Array *> weights;
  bool has_random_ops = false;

  bool operator==(const ProgramVariables &) const = default;
};

class ProgramImporter {
public:
  ProgramImporter(const Archive &archive, const ProgramVariables &variables)
      : archive_(archive), program_(archive.program), variables_(variables),
        scope_(import_, program_.graph) {}

  /// The graph is complete only if `needed` then equals the variables that it was given.
  Graph build() {
    Tensor counter = variables_.has_random_ops ? add_random_counter(import_.graph) : Tensor();
    import_.random_state = [&] {
      needed.has_random_ops = true;
      return counter ? fresh_random_state(import_.graph, counter, std::nullopt)
                     : constant(import_.graph, Array::zeros(DType::uint64, {3}));
    };
    add_inputs(scope_, add_weights(), {});
    add_guards(scope_, program_);
    if (std::vector<Unsupported> unsupported = scope_.add_nodes(); !unsupported.empty())
      refuse_nodes(unsupported);
    add_outputs();
    return import_.graph;
  }

  ProgramVariables needed;

private:
  std::map<std::string, Value> add_weights() {
    std::map<std::string, Value> by_placeholder;
    for (const Value &input : program_.graph.inputs) {
      if (!program_.weight_names.contains(input.text)) continue;
      const std::string &name = program_.weight_names.at(input.text);
      const Array *array = archive_.weights.at(name).get();
      Value &weight = weights_[array];
      if (!weight.alias) {
        bool is_variable = variables_.weights.contains(array);
        Tensor stored = is_variable ? variable(import_.graph, name, *array, "")
                                    : constant(import_.graph, *array);
        weight = Value::of_tensor(stored);
        weight.alias = std::make_shared<Alias>(stored);
      }
      name_tensor(name, weight.tensor);
      by_placeholder[input.text] = weight;
    }
    return by_placeholder;
  }

  void add_output(std::string name, const Value &value) {
    SourceLocScope at_output(import_.graph, {"output", name});
    auto is_taken = [&] { return !port_names_.insert(name).second; };
    while (is_taken()) name += "_output";
    if (Tensor tensor = output_tensor(import_.graph, value)) import_.graph.output(name, tensor);
  }

  void add_outputs() {
    using enum ExportedProgram::Output::Kind;
    for (const Port &input : import_.graph.inputs()) port_names_.insert(input.name);
    std::vector<Value> values = scope_.resolved(Value::of_list(program_.graph.outputs)).items;
    for (size_t i = 0; i < values.size(); ++i)
      if (program_.outputs[i].kind == result) add_output(program_.outputs[i].name, values[i]);
    // A functionalised program lists its writes as outputs.
    for (size_t i = 0; i < values.size(); ++i) {
      const auto &[kind, name] = program_.outputs[i];
      if (kind != weight_update && kind != input_update) continue;
      if (kind == weight_update && !archive_.weights.contains(name))
        fail("expected a weight to update, got ", quote(name));
      write_to(kind == weight_update ? weights_[archive_.weights.at(name).get()]
                                     : placeholder(name),
               values[i].tensor);
    }
    for (const Port &input : import_.graph.inputs())
      if (Value value = placeholder(input.name); value.alias && value.alias->was_written())
        add_output(input.name + "_updated", value);
    assign_weights();
  }

  Value placeholder(const std::string &name) const {
    return scope_.resolved({.kind = Value::Kind::name, .text = name});
  }

  /// Variables share no memory, so the other weight would miss the write.
  void expect_own_memory(const std::string &written) const {
    for (const auto &[name, extent] : archive_.extents)
      if (archive_.weights.at(name) != archive_.weights.at(written) &&
          extent.overlaps(archive_.extents.at(written)))
        fail("expected that ", quote(written),
             ", which the model writes to, has its own memory, got one that overlaps ",
             quote(name));
  }

  /// Assignments come last, since a variable's later uses would see them.
  void assign_weights() {
    std::vector<std::pair<Tensor, Tensor>> assignments;
    for (const auto &[name, array] : archive_.weights) {
      const Value &weight = weights_[array.get()];
      if (!weight.alias || !weight.alias->was_written() ||
          !needed.weights.insert(array.get()).second)
        continue;
      expect_own_memory(name);
      assignments.emplace_back(weight.tensor, identity(weight.alias->read()));
    }
    if (needed == variables_)
      for (const auto &[target, value] : assignments) import_.graph.assign(target, value);
  }

  const Archive &archive_;
  const ExportedProgram &program_;
  const ProgramVariables &variables_;
  Import import_;
  Scope scope_;
  std::map<const Array *, Value> weights_;
  std::set<std::string> port_names_;
};

} // namespace

Graph import_archive(const Archive &archive) {
  ProgramVariables none;
  ProgramImporter trial(archive, none);
  Graph graph = trial.build();
  return trial.needed == none ? graph : ProgramImporter(archive, trial.needed).build();
}

FxImport import_fx(std::string_view json, const NamedArrays &constants,
                   const std::map<std::string, Ints> &orders) {
  FxGraph fx = read_graph(json);
  Import import;
  Scope scope(import, fx);
  Tensor seed;
  uint64_t draws = 0;
  import.random_state = [&] {
    if (import.loop_depth > 0) fail("expected random ops outside loops, got one inside");
    if (!seed) seed = import.graph.input("seed", {}, DType::int64);
    Tensor key = astype(seed, DType::uint64) * Array::from<uint64_t>({0, 0, 1});
    return key + Array::from<uint64_t>({0, draws++, 0});
  };
  std::map<std::string, Value> given;
  for (const auto &[name, array] : constants)
    given[name] = Value::of_tensor(constant(import.graph, array));
  add_inputs(scope, given, {orders, false});
  if (std::vector<Unsupported> unsupported = scope.add_nodes(); !unsupported.empty())
    return {import.graph, unsupported};
  for (size_t i = 0; i < fx.outputs.size(); ++i) {
    std::string name = message("output_", i);
    SourceLocScope at_output(import.graph, {"output", name});
    if (Tensor value = output_tensor(import.graph, scope.resolved(fx.outputs[i])))
      import.graph.output(name, orders.contains(name) ? transpose(value, orders.at(name)) : value);
  }
  return {import.graph, {}};
}

} // namespace sartor::torch
