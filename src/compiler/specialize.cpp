// Builds a function again through the builders, so that each op's type follows from what is pinned.
#include "compiler/specialize.h"

#include "base/element.h"
#include "base/polynomial.h"
#include "compiler/function_slice.h"
#include "graph/rewrite.h"
#include "graph/rules.h"
#include "reference/known_values.h"
#include "runtime/program_state.h"

namespace sartor {
namespace {

using Tensors = std::vector<Tensor>;

class Specializer {
public:
  Specializer(const Graph &source, const std::string &function, const Pins &pins,
              Assumptions &assumptions)
      : source_(source), slice_(source, function), pins_(pins), assumptions_(assumptions),
        known_(assumptions), sizes_(pins.symbols.begin(), pins.symbols.end()),
        // A model that is still to be imported may assign too.
        keeps_variables_(bool(expansion_of(source))) {}

  Graph run() {
    // The inputs come first: one of them may bind a symbol that an earlier op took from another's.
    std::vector<Node> nodes = body_of(source_).nodes();
    std::ranges::stable_partition(nodes, [](const Node &node) {
      return node.is<ops::Input>() || node.is<ops::DefaultInput>();
    });
    for (const Node &node : nodes) visit(node);
    for (const auto &[name, variable] : assigned_)
      output(map_.at(id_of(variable)), message(variable_prefix, name), "");
    discard_loose_blocks(target_);
    remove_dead_code(target_);
    return target_;
  }

private:
  void visit(const Node &node) {
    if (!slice_.contains(node)) return;
    OriginScope origin(target_, node.origin());
    Tensors results = node.is<ops::Deferred>()
                          ? expansion_of(source_)(mapped(map_, node.operands()), known_)
                          : in_context(node.origin(), [&] { return rebuild(node); });
    take(node.results(), results, symbols_bound_by(node));
  }

  /// Maps `old` to `fresh`, and each of `symbols` that is one of their sizes likewise.
  void take(const Tensors &old, const Tensors &fresh, const Shape &symbols) {
    map_each(map_, old, fresh);
    for (size_t i = 0; i < old.size() && !symbols.empty(); ++i) {
      const Shape &before = old[i].type().shape;
      const Shape &after = fresh[i].type().shape;
      for (size_t axis = 0; axis < std::min(before.size(), after.size()); ++axis)
        if (contains(symbols, before[axis])) sizes_[before[axis].symbol()] = after[axis];
    }
  }

  Shape resized(Shape shape) const {
    for (Dim &size : shape) size = replace_symbols(size, sizes_);
    return shape;
  }

  Tensors rebuild(const Node &node) {
    if (auto op = node.as<ops::Input>()) return {add_input(op->name, node.result().type())};
    if (auto op = node.as<ops::DefaultInput>()) return {add_default(*op, node.result().type())};
    if (auto op = node.as<ops::Variable>(); op && !keeps_variables_)
      return {input(target_, message(variable_prefix, op->name), node.result().type().str(), "")};
    if (node.is<ops::Cond>()) return add_branch(node);
    if (node.is<ops::WhileLoop>()) return add_loop(node);
    if (auto op = node.as<ops::Output>())
      output(map_.at(id_of(op->value)), checked_name(op->name), "");
    else if (auto assignment = node.as<ops::Assign>())
      add_assignment(*assignment);
    else if (auto binder = node.as<ops::Bind>())
      add_bind(*binder);
    else
      return add_op(node);
    return {};
  }

  Tensors add_op(const Node &node) {
    OpArgs args = node.args();
    for (Tensors &group : args.operands) group = mapped(map_, group);
    for (Attribute &attribute : args.attributes) {
      if (auto *size = std::get_if<Dim>(&attribute)) *size = replace_symbols(*size, sizes_);
      if (auto *shape = std::get_if<Shape>(&attribute)) *shape = resized(*shape);
    }
    renew_symbols(target_, node.def(), args);
    return build(target_, node.def(), args);
  }

  static std::string checked_name(std::string name) {
    if (name.starts_with(variable_prefix))
      fail("a name must not start with ", quote(variable_prefix), ", got ", quote(name));
    return name;
  }

  Tensor add_input(const std::string &name, TensorType type) {
    if (const Array *value = pins_.constants.find(name)) return constant(target_, *value);
    if (!type.is_ranked()) type = assumptions_.ranked_type({name, type});
    type.shape = resized(type.shape);
    return input(target_, checked_name(name), type.str(), "");
  }

  Tensor add_default(const ops::DefaultInput &op, const TensorType &type) {
    if (pins_.constants.find(op.name) || assumptions_.is_given(op.name))
      return add_input(op.name, type);
    for (size_t axis = 0; axis < op.shape.size(); ++axis)
      if (!op.shape[axis].is_constant()) sizes_[op.shape[axis].symbol()] = op.value.shape()[axis];
    return constant(target_, op.value);
  }

  void add_assignment(const ops::Assign &op) {
    Tensor value = conform_to(map_.at(id_of(op.value)), op.variable.shape());
    if (keeps_variables_) return assign(map_.at(id_of(op.variable)), value, "");
    map_[id_of(op.variable)] = value;
    assigned_.try_emplace(match<ops::Variable>(op.variable).value().name, op.variable);
  }

  void add_bind(const ops::Bind &op) {
    Tensor values = map_.at(id_of(op.values));
    std::optional<Shape> known = known_.sizes(values);
    Shape fresh;
    for (size_t i = 0; i < op.symbols.size(); ++i) {
      std::string name = op.symbols[i].symbol();
      fresh.push_back(fresh_symbol(target_, is_signed_symbol(name)));
      bool is_pinned = known && !depends_on_data((*known)[i]);
      sizes_[name] = is_pinned ? (*known)[i] : fresh[i];
      if (is_pinned && !is_signed_symbol(name))
        add_check(target_,
                  {Relation::at_most, 0, sizes_[name], "sizes must be {} or more, got {}"});
    }
    bind_values(values, fresh);
  }

  /// The variables whose values a branch or a loop passes on beside its own results.
  Tensors threaded(const Node &node) const {
    return keeps_variables_ ? Tensors{} : slice_.assigned_in(node);
  }

  /// `values` are for the block's arguments and then for `variables`, as are the results.
  Tensors add_block(const Block &block, const Tensors &variables, const Tensors &values,
                    const Shape &symbols) {
    return known_.in_block([&] {
      take(joined(block.arguments(), variables), values, symbols);
      for (const Node &node : block.nodes()) visit(node);
      return mapped(map_, joined(block.results(), variables));
    });
  }

  Tensors without_variables(const Tensors &results, const Tensors &variables) {
    int64_t own = std::ssize(results) - std::ssize(variables);
    map_each(map_, variables, sublist(results, own, std::ssize(results)));
    return sublist(results, 0, own);
  }

  Tensors add_branch(const Node &node) {
    auto op = ops::Cond::read(node.args());
    Tensor predicate = map_.at(id_of(op.predicate));
    Tensors variables = threaded(node);
    Tensors before = mapped(map_, variables);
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
    Tensors initial = mapped(map_, joined(op.initial, variables));
    return without_variables(build_while_loop(condition, body, initial, {}), variables);
  }

  const Graph &source_;
  FunctionSlice slice_;
  const Pins &pins_;
  Assumptions &assumptions_;
  KnownValues known_;
  Graph target_;
  TensorMap map_;
  std::map<std::string, Dim> sizes_;
  bool keeps_variables_;
  std::map<std::string, Tensor> assigned_;
};

/// A list may hold no tensor in the first pass over a loop, so ranks are checked at the end.
void expect_ranks(const Block &block) {
  for (const Node &node : block.nodes()) {
    for (const Tensor &result : node.results())
      if (result.type().is_tensor() && !result.type().is_ranked())
        fail(node.origin(), ": expected a rank that follows from the inputs, got ", result.type());
    for (const Block &region : node.regions()) expect_ranks(region);
  }
}

} // namespace

Pins pins_for(const Graph &graph, const CompileOptions &options) {
  std::vector<Port> inputs;
  for (const std::string &name : functions_of(graph)) {
    Graph function = graph.function(name);
    inputs = joined(inputs, function.inputs(), function.default_inputs());
  }
  Shape symbols;
  for (const Port &input : inputs)
    for (const Dim &size : input.type.shape)
      if (!size.is_constant() && !contains(symbols, size)) symbols.push_back(size);
  for (const auto &[name, value] : options.dims) {
    if (name.empty() || !contains(symbols, Dim(name)))
      fail("unknown symbol ", quote(name), ": expected one of ", symbols);
    if (value < 0) fail("the symbol ", quote(name), " must be 0 or more, got ", value);
  }
  Pins pins{options.dims, {}};
  for (const auto &[name, array] : options.constants) {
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
                 Assumptions &assumptions) {
  Graph graph = Specializer(source, function, pins, assumptions).run();
  if (expansion_of(source))
    graph = Specializer(graph, std::string(main_function), {}, assumptions).run();
  expect_ranks(body_of(graph));
  return graph;
}

Graph specialize(const Graph &source) {
  Assumptions none;
  try {
    return specialize(source, std::string(main_function), {}, none);
  } catch (const NeedsInputs &need) {
    fail("expected a graph with fixed ranks and axes, got one that depends on ", need.what());
  }
}

} // namespace sartor
