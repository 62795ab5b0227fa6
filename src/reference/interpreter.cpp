#include "reference/interpreter.h"

#include "graph/rules.h"
#include "reference/primitives.h"
#include "runtime/engine.h"
#include "runtime/machine.h"

#include <mutex>
#include <unordered_map>

namespace sartor {
namespace {

using Expansions = std::unordered_map<const void *, Block>;

class Run {
public:
  Run(const NamedArrays &inputs, Bindings bindings, Expansions &expansions)
      : inputs_(inputs), bindings_(std::move(bindings)), expansions_(expansions) {}

  std::vector<Array> block(const Block &body, const std::vector<Array> &arguments) {
    bind(body.arguments(), arguments);
    for (const Node &node : body.nodes()) bind(node.results(), step(node));
    return values_of(body.results());
  }

  NamedArrays outputs;

private:
  void bind(const std::vector<Tensor> &tensors, const std::vector<Array> &arrays) {
    for (size_t i = 0; i < tensors.size(); ++i) values_[id_of(tensors[i])] = arrays[i];
  }

  std::vector<Array> values_of(const std::vector<Tensor> &tensors) const {
    std::vector<Array> arrays;
    arrays.reserve(tensors.size());
    for (const Tensor &tensor : tensors) arrays.push_back(values_.at(id_of(tensor)));
    return arrays;
  }

  std::vector<Array> step(const Node &node) {
    std::vector<Array> operands = values_of(node.operands());
    if (auto input = node.as<ops::Input>()) return {inputs_.at(input->name)};
    if (auto stitched = node.as<ops::Stitched>()) return block(stitched->body, operands);
    if (auto loop = node.as<ops::WhileLoop>()) {
      while (*block(loop->condition, operands)[0].bytes() != std::byte{0})
        operands = block(loop->body, operands);
      return operands;
    }
    if (node.def().traits.composite) {
      if (!expansions_.contains(node.id())) expansions_[node.id()] = expand_composite(node);
      return block(expansions_.at(node.id()), {});
    }
    return in_context(node.origin(), [&]() -> std::vector<Array> {
      if (auto output = node.as<ops::Output>())
        outputs.set(output->name, operands[0].copy());
      else if (auto check = node.as<ops::Check>())
        run_check(*check);
      else
        return {evaluate_primitive(node, operands, bindings_)};
      return {};
    });
  }

  void run_check(const ops::Check &check) const {
    require({static_cast<Relation>(check.relation), check.a.substitute(bindings_),
             check.b.substitute(bindings_), check.rule});
  }

  const NamedArrays &inputs_;
  Bindings bindings_;
  Expansions &expansions_;
  std::unordered_map<const void *, Array> values_;
};

class Interpreter : public Engine {
public:
  explicit Interpreter(const Graph &graph) : graph_(graph) {
    inputs = graph.inputs();
    outputs = graph.outputs();
  }

  NamedArrays run(const NamedArrays &arrays) override {
    std::scoped_lock lock(mutex_);
    StandardFloatMode float_mode;
    Run run(arrays, bind_inputs(inputs, arrays), expansions_);
    run.block(body_of(graph_), {});
    return run.outputs;
  }

private:
  Graph graph_;
  Expansions expansions_;
  std::mutex mutex_;
};

} // namespace

Array evaluate_primitive(const Node &node, const std::vector<Array> &operands,
                         const Bindings &bindings) {
  using namespace reference;
  static const auto table = [] {
    std::unordered_map<const OpDef *, Array (*)(const Call &)> evaluators;
    for (auto family :
         {elementwise_primitives, in_order_primitives, movement_primitives, reducing_primitives})
      for (const Primitive &primitive : family()) evaluators[&primitive.def] = primitive.evaluate;
    return evaluators;
  }();
  auto entry = table.find(&node.def());
  if (entry == table.end()) fail("internal error: the interpreter lacks ", node.def().name);
  return entry->second({node, operands, bindings});
}

std::shared_ptr<Engine> make_interpreter(const Graph &graph) {
  return std::make_shared<Interpreter>(graph);
}

} // namespace sartor
