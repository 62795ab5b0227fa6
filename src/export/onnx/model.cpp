// Decomposes what ONNX lacks, refuses what it cannot express, and writes the rest with its ports.
#include "export/onnx/rules.h"
#include "export/writers.h"
#include "graph/element_types.h"
#include "graph/random_variables.h"
#include "graph/rewrite.h"
#include "support/dtype/element.h"

namespace sartor::onnx_out {
namespace {

using namespace ops;

const Rule *find_rule(const Node &node) {
  static const auto table = [] {
    std::multimap<const OpDef *, Rule> rules;
    for (auto family : {control_rules, elementwise_rules, layer_rules, movement_rules,
                        reducing_rules, window_rules})
      for (const Rule &rule : family()) rules.emplace(&rule.def, rule);
    return rules;
  }();
  for (auto [entry, end] = table.equal_range(&node.def()); entry != end; ++entry)
    if (!entry->second.suits || entry->second.suits(node)) return &entry->second;
  return nullptr;
}

bool is_port_or_constant(const Node &node) {
  return contains(
      std::array{&Input::def, &DefaultInput::def, &Output::def, &Variable::def, &Constant::def},
      &node.def());
}

/// Why the node's types or side effects prevent its export; empty if they do not.
std::string unsupported_reason(const Node &node) {
  if (auto op = node.as<Assign>())
    return message("an assignment to the variable ",
                   quote(match<Variable>(op->variable).value().name));
  for (const Tensor &tensor : joined(node.operands(), node.results())) {
    const TensorType &type = tensor.type();
    if (is_complex(type.dtype) || type.dtype == DType::int48)
      return message(node.def().name, " with ", type);
    if (type.is_tensor() && !type.is_ranked())
      return message(node.def().name, " with ", type, " of unknown rank");
  }
  return "";
}

/// ONNX computes directly in float16. Sartor's other narrow types must be widened first.
bool needs_widening(const Node &node) {
  return needs_native_types(node) && !node.is<Quantize>() && !node.is<Dequantize>() &&
         std::ranges::any_of(node.operands(), [](const Tensor &operand) {
           return !is_native(operand.dtype()) && operand.dtype() != DType::float16;
         });
}

void lower_for_onnx(const Graph &graph) {
  std::vector<std::string> problems;
  std::set<std::string> source_locs;
  // An ONNX model cannot advance a random state, and would draw the same numbers in every run.
  for (const auto &[name, state] : random_variables(body_of(graph)))
    problems.push_back(
        message("variable ", quote(name), ": a random state that each run advances"));
  rewrite(graph, [&](const Node &node) -> Replacement {
    std::string problem = unsupported_reason(node);
    if (problem.empty()) {
      const Rule *rule = needs_widening(node) ? nullptr : find_rule(node);
      if (is_port_or_constant(node) || (rule && rule->emit)) return {};
      if (rule && !needs_native_types(node)) return rule->lower(node);
      if (decomposes(node)) return decomposition_of(node);
      problem = message(node.def().name, " on ", types_of(node.operands()));
    }
    if (source_locs.insert(node.source_loc().str()).second)
      problems.push_back(
          message(node.source_loc(), ": expected what ONNX can express, got ", problem));
    return {};
  });
  if (problems.size() == 1) fail(problems[0]);
  if (!problems.empty()) fail(problems.size(), " problems:\n  ", join(problems, "\n  "));
}

/// ONNX's shape inference and its runtimes mishandle ops whose results are empty.
bool gives_no_elements(const Node &node) {
  std::vector<TensorType> types = types_of(node.results());
  return types.size() == 1 && types[0].is_tensor() && contains(types[0].shape, 0) &&
         !node.def().binds_symbols();
}

Values emitted(Emitter &e, const Node &node) {
  if (auto op = node.as<Constant>()) return {e.constant(op->value)};
  if (!gives_no_elements(node)) return find_rule(node)->emit(e, node);
  const TensorType &type = node.result().type();
  return {e.cast(e.op("Expand", {e.number(0, carrier_of(type.dtype)), e.sizes(type.shape)}),
                 type.dtype)};
}

void emit_node(Emitter &e, const Node &node) {
  e.source_loc = node.source_loc().str();
  e.define(node.results(), emitted(e, node), symbols_bound_by(node));
}

class ModelWriter {
public:
  explicit ModelWriter(const Graph &graph) : graph_(graph), e_(port_names(graph)) {
    TensorNames names = names_of(graph);
    for (const Node &node : body_of(graph).nodes())
      if (auto op = node.as<Constant>(); op && names.contains(id_of(node.result())))
        weights_.emplace(op->value.bytes(),
                         std::pair(op->value, names.at(id_of(node.result())).front()));
  }

  ModelProto write() {
    lower_for_onnx(graph_);
    // The outputs come last, so that they depend on every check.
    std::vector<Node> nodes = body_of(graph_).nodes();
    std::ranges::stable_partition(nodes, [](const Node &node) { return !node.is<Output>(); });
    for (const Node &node : nodes) add(node);
    return {std::move(e_.main_graph()), e_.opset(), std::move(renamed_)};
  }

private:
  static std::set<std::string> port_names(const Graph &graph) {
    std::set<std::string> names;
    for (const Port &port : joined(graph.inputs(), graph.default_inputs(), graph.outputs()))
      names.insert(port.name);
    if (names.contains("")) fail("expected a name for each input, got an empty one");
    return names;
  }

  void add(const Node &node) {
    if (auto op = node.as<Input>()) return add_input(op->name, node.result());
    if (auto op = node.as<DefaultInput>()) {
      e_.main_graph().initializers.emplace_back(op->name, op->value);
      return add_input(op->name, node.result());
    }
    if (auto op = node.as<Output>()) return add_output(op->name, op->value);
    if (auto op = node.as<Variable>()) {
      // An optimiser's state is of no use to the function that is exported.
      if (!users_of(node.result()).empty())
        e_.define(node.results(), {e_.constant(op->initial, op->name)});
      return;
    }
    auto op = node.as<Constant>();
    auto weight = op ? weights_.find(op->value.bytes()) : weights_.end();
    if (weight == weights_.end()) return emit_node(e_, node);
    e_.define(node.results(), {e_.constant(op->value, weight->second.second)});
  }

  void add_input(const std::string &name, const Tensor &tensor) {
    Shape unbound;
    for (const Dim &size : tensor.type().shape)
      if (!size.is_constant() && symbols_.insert(size.symbol()).second) unbound.push_back(size);
    e_.need_type(tensor.dtype());
    e_.main_graph().inputs.push_back({name, tensor.type()});
    e_.define({tensor}, {{name, tensor.dtype()}}, unbound);
  }

  void add_output(const std::string &name, const Tensor &tensor) {
    GraphProto &graph = e_.main_graph();
    e_.source_loc = message("output ", quote(name));
    Value value = e_.after_failure(e_(tensor), tensor.type());
    graph.outputs.push_back({name, tensor.type()});
    if (value.name == name) return;
    if (std::ranges::find(graph.inputs, name, &Port::name) != graph.inputs.end())
      fail(e_.source_loc, ": expected a name of its own, as ONNX needs, got that of an input");
    auto makes = [&](const NodeProto &node) { return contains(node.outputs, value.name); };
    if (renamed_.contains(value.name) || std::ranges::none_of(graph.nodes, makes))
      value = e_.op("Identity", {value});
    renamed_[value.name] = name;
  }

  Graph graph_;
  Emitter e_;
  /// The named weights, keyed by the address of their elements, which survives the rewrites while
  /// tensor handles do not.
  std::map<const void *, std::pair<Array, std::string>> weights_;
  std::set<std::string> symbols_;
  std::map<std::string, std::string> renamed_;
};

} // namespace

void emit_block(Emitter &e, const Block &block) {
  for (const Node &node : block.nodes()) emit_node(e, node);
}

} // namespace sartor::onnx_out

namespace sartor {

WrittenFiles write_onnx_model(const Graph &graph, const std::filesystem::path &path) {
  return onnx_out::write_model(onnx_out::ModelWriter(graph).write(), path);
}

} // namespace sartor
