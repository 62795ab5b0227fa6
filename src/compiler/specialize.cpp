// Rebuilds a function through the builders, so that each op's type is inferred again from the
// pinned sizes and constants.
#include "compiler/specialize.h"

#include "autodiff/differentiate.h"
#include "compiler/function_slice.h"
#include "graph/gradients.h"
#include "graph/random_variables.h"
#include "graph/rebuild.h"
#include "npu/partition/partition.h"
#include "reference/known_values.h"
#include "runtime/exec/inputs.h"
#include "support/dtype/element.h"
#include "support/shape/polynomial.h"

namespace sartor {
namespace {

using Tensors = std::vector<Tensor>;

class Specializer : Translation {
public:
  Specializer(const Graph &source, const std::string &function, const Pins &pins,
              GuardBuilder &guard_builder)
      : source_(source), slice_(source, function), pins_(pins), guard_builder_(guard_builder),
        known_(guard_builder),
        // A deferred model may also assign variables once it is imported.
        keeps_variables_(bool(expansion_of(source))),
        has_gradients_(has_gradients(body_of(source))) {
    sizes.insert(pins.symbols.begin(), pins.symbols.end());
  }

  Graph run() {
    for (const Node &node : with_inputs_first(body_of(source_))) visit(node);
    if (!keeps_variables_) advance_random_states();
    for (const auto &[name, variable] : assigned_)
      output(tensors.at(id_of(variable)), variable_port_name(name), "");
    discard_loose_blocks(target);
    remove_dead_code(target);
    return target;
  }

private:
  void visit(const Node &node) {
    if (!slice_.contains(node)) return;
    SourceLocScope source_loc(target, node.source_loc());
    Tensors results = node.is<ops::Deferred>()
                          ? expansion_of(source_)(mapped(tensors, node.operands()), known_)
                          : in_context(node.source_loc(), [&] { return rebuild(node); });
    for (size_t i = 0; has_gradients_ && i < results.size(); ++i)
      if (!node.is<ops::Variable>()) results[i] = kept_apart(node.results()[i], results[i]);
    take(node.results(), results, symbols_bound_by(node));
  }

  Tensors rebuild(const Node &node) {
    if (auto op = node.as<ops::Input>()) return {add_input(op->name, node.result().type())};
    if (auto op = node.as<ops::DefaultInput>()) return {add_default(*op, node.result().type())};
    if (auto op = node.as<ops::Variable>(); op && !keeps_variables_)
      return {initial_[id_of(node.result())] =
                  input(target, variable_port_name(op->name), node.result().type().str(), "")};
    if (auto op = node.as<ops::Differentiate>()) return add_gradients(*op, node);
    if (node.is<ops::Cond>()) return add_branch(node);
    if (node.is<ops::WhileLoop>()) return add_loop(node);
    if (auto op = node.as<ops::Output>())
      output(tensors.at(id_of(op->value)), checked_name(op->name), "");
    else if (auto assignment = node.as<ops::Assign>())
      add_assignment(*assignment);
    else if (auto binder = node.as<ops::Bind>())
      add_bind(*binder);
    else
      return add_op(node);
    return {};
  }

  static std::string checked_name(std::string name) {
    if (variable_of_port(name))
      fail("a name must not start with ", quote(variable_port_name("")), ", got ", quote(name));
    return name;
  }

  Tensor add_input(const std::string &name, TensorType type) {
    if (const Array *value = pins_.constants.find(name)) return constant(target, *value);
    type = guard_builder_.relaxed_type({name, type});
    if (!type.is_ranked()) type = guard_builder_.ranked_type({name, type});
    type.shape = resized(type.shape);
    return input(target, checked_name(name), type.str(), "");
  }

  Tensor add_default(const ops::DefaultInput &op, const TensorType &type) {
    if (pins_.constants.find(op.name) || guard_builder_.is_given(op.name))
      return add_input(op.name, type);
    for (size_t axis = 0; axis < op.shape.size(); ++axis)
      if (!op.shape[axis].is_constant()) sizes[op.shape[axis].symbol()] = op.value.shape()[axis];
    return constant(target, op.value);
  }

  void add_assignment(const ops::Assign &op) {
    Tensor value = conform_to(tensors.at(id_of(op.value)), op.variable.shape());
    if (keeps_variables_) return assign(tensors.at(id_of(op.variable)), value, "");
    // The gradient of a variable is that of all its reads, and none passes through an assignment.
    tensors[id_of(op.variable)] = has_gradients_ && carries_gradient(value)
                                      ? reroute(value, initial_.at(id_of(op.variable)))
                                      : value;
    assigned_.try_emplace(match<ops::Variable>(op.variable).value().name, op.variable);
  }

  /// A random state that the function never assigns would give the same numbers in every run.
  /// Incrementing the counter's high half skips past everything that one run can draw.
  void advance_random_states() {
    auto is_own = [&](const Node &node) { return slice_.contains(node); };
    for (const auto &[name, variable] : random_variables(body_of(source_), is_own)) {
      if (!assigned_.try_emplace(name, variable).second) continue;
      SourceLocScope source_loc(target, {"variable", name});
      Tensor &state = tensors.at(id_of(variable));
      state = state + Array::from<uint64_t>({0, 1, 0});
    }
  }

  Tensors add_gradients(const ops::Differentiate &op, const Node &node) {
    OpArgs args = args_of(node);
    for (size_t i = 0; i < op.xs.size(); ++i)
      if (auto entry = initial_.find(id_of(op.xs[i])); entry != initial_.end())
        args.operands[1][i] = entry->second;
    return build(target, node.def(), args);
  }

  void add_bind(const ops::Bind &op) {
    Tensor values = tensors.at(id_of(op.values));
    std::optional<Shape> known = known_.sizes(values);
    Shape fresh;
    for (size_t i = 0; i < op.symbols.size(); ++i) {
      std::string name = op.symbols[i].symbol();
      fresh.push_back(fresh_symbol(target, is_signed_symbol(name)));
      bool is_pinned = known && !depends_on_data((*known)[i]);
      sizes[name] = is_pinned ? (*known)[i] : fresh[i];
      if (is_pinned && !is_signed_symbol(name))
        add_check(target, {Relation::at_most, 0, sizes[name], "sizes must be {} or more, got {}"});
    }
    bind_values(values, fresh);
  }

  /// The variables whose values a branch or a loop carries in addition to its own results.
  Tensors threaded(const Node &node) const {
    return keeps_variables_ ? Tensors{} : slice_.assigned_in(node);
  }

  /// `values` has the block's arguments followed by the values of `variables`. The results are laid
  /// out likewise.
  Tensors add_block(const Block &block, const Tensors &variables, const Tensors &values,
                    const Shape &symbols) {
    return known_.in_block([&] {
      take(joined(block.arguments(), variables), values, symbols);
      for (const Node &node : block.nodes()) visit(node);
      return mapped(tensors, joined(block.results(), variables));
    });
  }

  Tensors without_variables(const Tensors &results, const Tensors &variables) {
    int64_t own = std::ssize(results) - std::ssize(variables);
    map_each(tensors, variables, sublist(results, own, std::ssize(results)));
    return sublist(results, 0, own);
  }

  Tensors add_branch(const Node &node) {
    auto op = ops::Cond::read(node.args());
    Tensor predicate = tensors.at(id_of(op.predicate));
    Tensors variables = threaded(node);
    Tensors before = mapped(tensors, variables);
    BranchBody when_true = [&] { return add_block(op.when_true, variables, before, {}); };
    BranchBody when_false = [&] { return add_block(op.when_false, variables, before, {}); };
    auto choose = [&] { return get_element<bool>(known_.assumed(predicate), 0); };
    bool is_decided = known_.constant(predicate) && element_count(predicate.shape()) == 1;
    Tensors results = is_decided ? (choose() ? when_true : when_false)()
                                 : build_cond(predicate, when_true, when_false, {"", true, choose});
    return without_variables(results, variables);
  }

  Tensors add_loop(const Node &node) {
    auto op = ops::WhileLoop::read(node.args());
    Tensors variables = threaded(node);
    auto condition = [&](const Tensors &values) {
      Tensors results = add_block(op.condition, variables, values, op.symbols);
      for (size_t i = 0; i < variables.size(); ++i)
        if (!results[i + 1].is(values[op.initial.size() + i]))
          fail("a loop's condition must assign to no variable, got one that does");
      return results[0];
    };
    auto body = [&](const Tensors &values) {
      return add_block(op.body, variables, values, op.symbols);
    };
    Tensors initial = mapped(tensors, joined(op.initial, variables));
    return without_variables(build_while_loop(condition, body, initial, {}), variables);
  }

  const Graph &source_;
  FunctionSlice slice_;
  const Pins &pins_;
  GuardBuilder &guard_builder_;
  KnownValues known_;
  bool keeps_variables_, has_gradients_;
  /// Each variable's value at the start of a run.
  TensorMap initial_;
  std::map<std::string, Tensor> assigned_;
};

/// Ranks are checked last, because a list may still be empty in the first pass over a loop.
void expect_ranks(const Block &block) {
  for (const Node &node : block.nodes()) {
    for (const Tensor &result : node.results())
      if (result.type().is_tensor() && !result.type().is_ranked())
        fail(node.source_loc(), ": expected a rank that follows from the inputs, got ",
             result.type());
    for (const Block &region : node.regions()) expect_ranks(region);
  }
}

} // namespace

Pins pins_for(const Graph &graph, const Bindings &dims, const NamedArrays &constants) {
  std::vector<Port> inputs;
  for (const std::string &name : graph.functions()) {
    Graph function = graph.function(name);
    inputs = joined(inputs, function.inputs(), function.default_inputs());
  }
  Pins pins{checked_sizes(dims, inputs), {}};
  for (const auto &[name, array] : constants) {
    if (!find_input(inputs, name).type.is_tensor())
      fail("a constant must be a tensor, got ", find_input(inputs, name).type, " for ",
           quote(name));
    for (const Port &input : inputs)
      if (input.name == name) bind_input(input, array, pins.symbols);
    pins.constants.set(name, array.copy());
  }
  return pins;
}

Graph specialize(const Graph &source, const std::string &function, const Pins &pins,
                 GuardBuilder &guard_builder) {
  Graph graph = Specializer(source, function, pins, guard_builder).run();
  if (expansion_of(source))
    graph = Specializer(graph, std::string(main_function), {}, guard_builder).run();
  expect_ranks(body_of(graph));
  if (!pins.keeps_regions) resolve_regions(graph, pins.delegate);
  differentiate(graph);
  return graph;
}

Graph specialize(const Graph &source, const Pins &pins) {
  GuardBuilder none;
  try {
    return specialize(source, std::string(main_function), pins, none);
  } catch (const NeedsInputs &need) {
    fail("expected a graph with fixed ranks and axes, got one that depends on ", need.what());
  }
}

Graph import_deferred(const Graph &source, const std::string &function, const Pins &pins,
                      GuardBuilder &guard_builder) {
  return Specializer(source, function, pins, guard_builder).run();
}

} // namespace sartor
