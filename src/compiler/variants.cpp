#include "compiler/variants.h"

#include "compiler/function_slice.h"
#include "graph/rewrite.h"
#include "graph/rules.h"
#include "runtime/machine.h"
#include "runtime/program_state.h"

#include <list>
#include <mutex>

namespace sartor {
namespace {

constexpr size_t most_variants = 16;

struct Variant {
  Assumptions assumptions;
  std::shared_ptr<Engine> engine;
};

Variant compile_variant(const Graph &graph, const std::string &function, const Pins &pins,
                        const BackEnd &back_end, Assumptions assumptions) {
  // Constants are folded in the mode in which a run would compute them.
  StandardFloatMode float_mode;
  std::shared_ptr<Engine> engine = back_end(specialize(graph, function, pins, assumptions));
  return {std::move(assumptions), engine};
}

class VariantEngine : public Engine {
public:
  VariantEngine(const Graph &graph, std::string function, Pins pins, BackEnd back_end,
                std::optional<Variant> first)
      : graph_(copy_graph(graph)), function_(std::move(function)), pins_(std::move(pins)),
        back_end_(std::move(back_end)) {
    FunctionSlice slice(graph_, function_);
    for (const Node &node : body_of(graph_).nodes())
      if (slice.contains(node)) add_port(node);
    if (!first) return;
    if (default_inputs.empty()) outputs = first->engine->outputs;
    variants_.push_back(std::move(*first));
  }

  NamedValues run(const NamedValues &values) override {
    std::vector<Port> ports = inputs;
    for (const Port &port : default_inputs)
      if (find_value(values, port.name)) ports.push_back(port);
    return engine_for(values, bind_inputs(ports, values).bindings)->run(values);
  }

private:
  Port pinned(std::string name, TensorType type) const {
    for (Dim &size : type.shape) size = size.substitute(pins_.symbols);
    return {std::move(name), std::move(type)};
  }

  void add_port(const Node &node) {
    if (auto op = node.as<ops::Input>(); op && !pins_.constants.find(op->name))
      inputs.push_back(pinned(op->name, node.result().type()));
    if (auto op = node.as<ops::DefaultInput>(); op && !pins_.constants.find(op->name))
      default_inputs.push_back(pinned(op->name, node.result().type()));
    if (auto op = node.as<ops::Output>()) outputs.push_back(pinned(op->name, op->value.type()));
    if (auto op = node.as<ops::Variable>()) // Any of them may turn out to be assigned.
      outputs.push_back(
          inputs.emplace_back(Port{message(variable_prefix, op->name), node.result().type()}));
  }

  std::shared_ptr<Engine> engine_for(const NamedValues &values, const Bindings &bindings) {
    std::scoped_lock lock(mutex_);
    auto found = std::ranges::find_if(variants_, [&](const Variant &variant) {
      return variant.assumptions.hold_for(values, bindings);
    });
    if (found != variants_.end())
      variants_.splice(variants_.begin(), variants_, found);
    else
      variants_.push_front(
          compile_variant(graph_, function_, pins_, back_end_, {values, bindings}));
    if (variants_.size() > most_variants) variants_.pop_back();
    return variants_.front().engine;
  }

  Graph graph_;
  std::string function_;
  Pins pins_;
  BackEnd back_end_;
  std::mutex mutex_;
  /// The one that was used last comes first.
  std::list<Variant> variants_;
};

} // namespace

std::vector<std::string> runnable_functions(const Graph &graph) {
  std::vector<Node> nodes = body_of(graph).nodes();
  std::vector<std::string> names = functions_of(graph);
  std::erase_if(names, [&](const std::string &name) {
    FunctionSlice slice(graph, name);
    return std::ranges::none_of(nodes, [&](const Node &node) { return slice.is_result(node); });
  });
  if (names.empty()) fail("expected a graph with an output, got one with none");
  return names;
}

NamedArrays variables_of(const Graph &graph) {
  NamedArrays variables;
  for (const Node &node : body_of(graph).nodes())
    if (auto op = node.as<ops::Variable>()) variables.set(op->name, op->initial);
  return variables;
}

std::shared_ptr<Engine> compile_function(const Graph &graph, const std::string &function,
                                         const Pins &pins, const BackEnd &back_end) {
  std::optional<Variant> first;
  try {
    first = compile_variant(graph, function, pins, back_end, {});
    if (first->assumptions.is_empty()) return first->engine;
  } catch (const NeedsInputs &) {
    first.reset(); // The first run compiles it.
  }
  return std::make_shared<VariantEngine>(graph, function, pins, back_end, std::move(first));
}

} // namespace sartor
