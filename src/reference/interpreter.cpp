#include "reference/interpreter.h"

#include "graph/element_types.h"
#include "graph/rules.h"
#include "reference/primitives.h"
#include "runtime/device/cpu/machine.h"
#include "runtime/exec/engine.h"
#include "runtime/exec/guards.h"
#include "runtime/ops/runtime_op.h"

#include "support/dtype/element.h"
#include "support/dtype/lazy_array.h"
#include "support/platform/fork_safety.h"
#include "support/shape/polynomial.h"

#include <unordered_map>

namespace sartor {
namespace {

using Expansions = std::unordered_map<const void *, Block>;
using Held = std::variant<Array, List>;
using Helds = std::vector<Held>;

bool is_true(const Held &flag) { return get_element<bool>(std::get<Array>(flag), 0); }

class Run {
public:
  Run(std::span<const InputValue> inputs, const Symbols &symbols, OutputSink &outputs,
      Expansions &expansions)
      : inputs_(inputs), outputs_(outputs), expansions_(expansions) {
    for (const auto &[name, value] : symbols) bindings_.emplace(name, value);
  }

  Helds block(const Block &body, const Helds &arguments) {
    hold(body.arguments(), arguments);
    for (const Node &node : body.nodes()) hold(node.results(), step(node));
    return values_of(body.results());
  }

private:
  void hold(const std::vector<Tensor> &tensors, const Helds &values) {
    for (size_t i = 0; i < tensors.size(); ++i) values_[id_of(tensors[i])] = values[i];
  }

  Helds values_of(const std::vector<Tensor> &tensors) const {
    Helds values;
    values.reserve(tensors.size());
    for (const Tensor &tensor : tensors) values.push_back(values_.at(id_of(tensor)));
    return values;
  }

  /// Binds the symbols of a branch or a loop to the sizes of its result values.
  Helds with_symbols(const Node &node, Helds values) {
    Shape symbols = symbols_bound_by(node);
    for (size_t i = 0; i < values.size(); ++i) {
      const auto *array = std::get_if<Array>(&values[i]);
      for (int64_t axis = 0; array && axis < array->rank(); ++axis)
        if (Dim size = node.results()[i].dim(axis); contains(symbols, size))
          bindings_[size.symbol()] = array->shape()[axis];
    }
    return values;
  }

  Helds step(const Node &node) {
    Helds operands = values_of(node.operands());
    if (auto stitched = node.as<ops::Stitched>()) return block(stitched->body, operands);
    if (auto branch = node.as<ops::Cond>())
      return with_symbols(node,
                          block(is_true(operands[0]) ? branch->when_true : branch->when_false, {}));
    if (auto loop = node.as<ops::WhileLoop>()) {
      for (; is_true(block(loop->condition, with_symbols(node, operands))[0]); poll_interrupt())
        operands = block(loop->body, operands);
      return operands;
    }
    if (auto check = node.as<ops::Check>())
      if (std::optional<size_t> index = guess_index(check->rule))
        if (Dim actual = check->a.substitute(bindings_); actual != check->b)
          throw WrongGuess(node.source_loc().str(), *index, actual.value());
    if (decomposes(node)) {
      if (!expansions_.contains(node.id())) expansions_[node.id()] = expand_composite(node);
      return block(expansions_.at(node.id()), {});
    }
    return in_context(node.source_loc(), [&] { return run_primitive(node, operands); });
  }

  Helds run_primitive(const Node &node, const Helds &operands) {
    if (node.is<ops::Input>()) {
      const InputValue &value = inputs_[next_input_++];
      return {node.result().type().is_tensor() ? Held(value.arrays[0].borrowed())
                                               : List::of(value)};
    }
    if (node.def().traits.runtime_op) return run_runtime_op(node, operands);
    if (node.def().traits.effect) {
      run_effect(node, operands);
      return {};
    }
    std::vector<Array> arrays;
    arrays.reserve(operands.size());
    for (const Held &operand : operands) arrays.push_back(std::get<Array>(operand));
    return {evaluate_primitive(node, arrays, bindings_)};
  }

  void run_effect(const Node &node, const Helds &operands) {
    if (node.is<ops::Output>()) {
      if (const auto *array = std::get_if<Array>(&operands[0]))
        std::copy_n(array->bytes(), array->byte_size(), outputs_.place(next_output_++, *array));
      else
        outputs_.give(next_output_++, std::get<List>(operands[0]), node.operands()[0].type());
    } else if (auto check = node.as<ops::Check>()) {
      require({parse_relation(check->relation), check->a.substitute(bindings_),
               check->b.substitute(bindings_), check->rule});
    } else if (auto binder = node.as<ops::Bind>()) {
      for (int64_t i = 0; i < std::ssize(binder->symbols); ++i) {
        std::string symbol = binder->symbols[i].symbol();
        bindings_[symbol] = get_element<int64_t>(std::get<Array>(operands[0]), i);
        if (!is_signed_symbol(symbol)) require_size(bindings_[symbol]);
      }
    } else {
      fail(node.as<ops::Failure>().value().reason);
    }
  }

  Helds run_runtime_op(const Node &node, const Helds &operands) const {
    RuntimeOpCall call;
    for (int64_t size : evaluate(runtime_op_arguments(node), bindings_))
      call.arguments.push_back(size);
    for (const Held &operand : operands) {
      if (const auto *array = std::get_if<Array>(&operand))
        call.operands.emplace_back(*array);
      else
        call.list = std::get<List>(operand);
    }
    std::vector<Array> results;
    for (const Tensor &result : node.results())
      if (result.type().is_tensor())
        results.push_back(Array::empty(result.dtype(), evaluate(result.shape(), bindings_)));
    call.results.assign(results.begin(), results.end());
    find_runtime_op(node.def().name).run(call);
    if (results.empty()) return {call.result_list};
    return {results.begin(), results.end()};
  }

  std::span<const InputValue> inputs_;
  OutputSink &outputs_;
  int next_input_ = 0, next_output_ = 0;
  Bindings bindings_;
  Expansions &expansions_;
  std::unordered_map<const void *, Held> values_;
};

class Interpreter : public Engine {
public:
  explicit Interpreter(const Graph &graph) : graph_(graph) {
    inputs = graph.inputs();
    outputs = graph.outputs();
  }

  /// Assumes that the sink gives every output memory. Only the C API discards outputs, and it
  /// cannot use the interpreter.
  void run(std::span<const InputValue> values, OutputSink &sink) override {
    std::scoped_lock lock(mutex_.get());
    StandardFloatMode float_mode;
    Run(values, bind_inputs(inputs, values), sink, expansions_).block(body_of(graph_), {});
  }

private:
  Graph graph_;
  Expansions expansions_;
  PerProcess<std::mutex> mutex_;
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
  if (node.is<ops::Reshape>() || std::ranges::none_of(operands, recipe_of))
    return entry->second({node, operands, bindings});
  std::vector<Array> arrays = operands;
  for (Array &array : arrays) array = computed(array);
  return entry->second({node, arrays, bindings});
}

std::shared_ptr<Engine> make_interpreter(const Graph &graph) {
  return std::make_shared<Interpreter>(graph);
}

} // namespace sartor
