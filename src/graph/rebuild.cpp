#include "graph/rebuild.h"

#include "graph/gradients.h"
#include "support/shape/polynomial.h"

namespace sartor {
namespace {

using Tensors = std::vector<Tensor>;

class Rebuilder : Translation {
public:
  Rebuilder(const Graph &into, const RebuildOptions &options)
      : Translation{into, {}, {}}, options_(options) {
    sizes.insert(options.symbols.begin(), options.symbols.end());
  }

  Graph run(const Block &body) {
    for (const Node &node : with_inputs_first(body)) {
      if (!visit(node)) continue;
      for (const Tensor &result : node.results())
        if (auto names = options_.names.find(id_of(result)); names != options_.names.end())
          for (const std::string &name : names->second)
            name_tensor(name, tensors.at(id_of(result)));
    }
    discard_loose_blocks(target);
    return target;
  }

  TensorMap run_within(const Node &node, const Block &region, const Tensors &arguments) {
    Tensors captured = captured_by(node);
    map_each(tensors, captured, captured);
    add_block(region, arguments, symbols_bound_by(node));
    return std::move(tensors);
  }

private:
  bool visit(const Node &node) {
    if (options_.is_kept && !options_.is_kept(node)) return false;
    SourceLocScope source_loc(target, node.source_loc());
    in_context(node.source_loc(), [&] { take(node.results(), add(node), symbols_bound_by(node)); });
    return true;
  }

  std::string function(const std::string &name) const { return options_.is_kept ? "" : name; }

  static Tensors named(const std::string &name, const Tensor &tensor) {
    name_tensor(name, tensor);
    return {tensor};
  }

  Tensors add(const Node &node) {
    if (options_.intercept) {
      Replacement other =
          options_.intercept(node, *this, std::bind_front(&Rebuilder::add_block, this));
      if (other.tensors) return *other.tensors;
    }
    if (node.is<ops::Cond>()) return add_branch(ops::Cond::read(node.args()));
    if (node.is<ops::WhileLoop>()) return add_loop(ops::WhileLoop::read(node.args()));
    if (node.is<ops::Input>() || node.is<ops::DefaultInput>()) return add_input(node);
    if (auto op = node.as<ops::Variable>()) {
      const Array *value = options_.variables.find(op->name);
      if (value && type_of(*value) != type_of(op->initial))
        fail("the value of ", quote(op->name), " must be ", type_of(op->initial), ", got ",
             type_of(*value));
      return named(op->name, variable(target, op->name, value ? *value : op->initial, op->role));
    }
    if (auto op = node.as<ops::Bind>()) return add_bind(*op);
    if (!node.is<ops::Output>() && !node.is<ops::Assign>()) return add_op(node);
    OpArgs args = args_of(node);
    args.attributes.back() = function(std::get<std::string>(args.attributes.back()));
    build(target, node.def(), args);
    if (node.is<ops::Output>())
      named(std::get<std::string>(args.attributes[0]), args.operands[0][0]);
    return {};
  }

  Tensors add_input(const Node &node) {
    std::string name = std::get<std::string>(node.args().attributes[0]);
    if (const Array *value = options_.constants.find(name))
      return named(name, constant(target, *value));
    if (auto op = node.as<ops::DefaultInput>())
      return named(
          name, default_input(target, name, resized(op->shape), op->value, function(op->function)));
    auto op = ops::Input::read(node.args());
    TensorType type = op.infer();
    type.shape = resized(type.shape);
    return named(name, input(target, name, type.str(), function(op.function)));
  }

  Tensors add_bind(const ops::Bind &op) {
    Shape fresh;
    for (const Dim &symbol : op.symbols)
      sizes[symbol.symbol()] =
          fresh.emplace_back(fresh_symbol(target, is_signed_symbol(symbol.symbol())));
    bind_values(mapped(tensors, {op.values})[0], fresh);
    return {};
  }

  Tensors add_block(const Block &block, const Tensors &arguments, const Shape &symbols) {
    take(block.arguments(), arguments, symbols);
    for (const Node &node : block.nodes()) visit(node);
    return mapped(tensors, block.results());
  }

  Tensors add_branch(const ops::Cond &op) {
    // Pinned values may make a branch both unreachable and impossible to build.
    bool is_pinned =
        !options_.symbols.empty() || options_.constants.size() > 0 || options_.intercept;
    return build_cond(
        mapped(tensors, {op.predicate})[0], [&] { return add_block(op.when_true, {}, {}); },
        [&] { return add_block(op.when_false, {}, {}); }, {"", is_pinned});
  }

  Tensors add_loop(const ops::WhileLoop &op) {
    auto condition = [&](const Tensors &values) {
      Tensors results = add_block(op.condition, values, op.symbols);
      expect_length("the condition's results", types_of(results), 1);
      return results[0];
    };
    auto body = [&](const Tensors &values) { return add_block(op.body, values, op.symbols); };
    return build_while_loop(condition, body, mapped(tensors, op.initial), {});
  }

  const RebuildOptions &options_;
};

bool states(const Node &node, const Requirement &requirement) {
  auto check = node.as<ops::Check>();
  return check && parse_relation(check->relation) == requirement.relation &&
         check->a == requirement.a && check->b == requirement.b && check->rule == requirement.rule;
}

} // namespace

void Translation::take(const Tensors &old, const Tensors &fresh, const Shape &symbols) {
  if (old.size() != fresh.size()) fail("expected ", types_of(fresh), ", got ", types_of(old));
  map_each(tensors, old, fresh);
  for (size_t i = 0; i < old.size() && !symbols.empty(); ++i) {
    const Shape &before = old[i].type().shape;
    const Shape &after = fresh[i].type().shape;
    for (size_t axis = 0; axis < std::min(before.size(), after.size()); ++axis)
      if (contains(symbols, before[axis])) sizes[before[axis].symbol()] = after[axis];
  }
}

Shape Translation::resized(Shape shape) const {
  for (Dim &size : shape) size = replace_symbols(size, sizes);
  return shape;
}

OpArgs Translation::args_of(const Node &node) const {
  OpArgs args = node.args();
  for (Tensors &group : args.operands) group = mapped(tensors, group);
  for (Attribute &attribute : args.attributes) {
    if (auto *size = std::get_if<Dim>(&attribute)) *size = replace_symbols(*size, sizes);
    if (auto *shape = std::get_if<Shape>(&attribute)) *shape = resized(*shape);
  }
  return args;
}

Tensors Translation::add_op(const Node &node) const {
  OpArgs args = args_of(node);
  renew_symbols(target, node.def(), args);
  return build(target, node.def(), args);
}

std::vector<Node> with_inputs_first(const Block &body) {
  std::vector<Node> nodes = body.nodes();
  std::ranges::stable_partition(nodes, [](const Node &node) {
    return node.is<ops::Input>() || node.is<ops::DefaultInput>();
  });
  return nodes;
}

Graph rebuild(const Block &body, const RebuildOptions &options) {
  return Rebuilder({}, options).run(body);
}

TensorMap inline_region(const Node &node, const Block &region, const Tensors &arguments) {
  return Rebuilder(node.graph(), {}).run_within(node, region, arguments);
}

std::vector<Node> stated_nodes(const Block &block) {
  std::vector<Node> nodes;
  for (const Node &node : block.nodes()) {
    if (!nodes.empty() && nodes.back().is<ops::Check>() && !node.is<ops::Check>()) {
      std::vector<Requirement> implied = infer_op(node.def(), node.args()).requirements;
      auto is_implied = [&](const Requirement &own) { return states(nodes.back(), own); };
      while (!nodes.empty() && std::ranges::any_of(implied, is_implied)) nodes.pop_back();
    }
    nodes.push_back(node);
  }
  return nodes;
}

} // namespace sartor
