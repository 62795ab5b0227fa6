// Data-dependent sizes, and run-time checks on sizes.
#include "graph/rules.h"

namespace sartor {

void renew_symbols(const Graph &graph, const OpDef &def, OpArgs &args) {
  for (size_t i = 0; i < args.attributes.size(); ++i) {
    if (!def.attributes[i].binds) continue;
    if (def.attributes[i].kind == AttributeKind::size) {
      args.attributes[i] = fresh_symbol(graph);
      continue;
    }
    Shape symbols(args.operands[0][0].type().shape.size() + 1);
    for (Dim &symbol : symbols) symbol = fresh_symbol(graph);
    args.attributes[i] = symbols;
  }
}

void bind_values(const Tensor &values, const Shape &symbols) {
  Tensor wide = values.dtype() == DType::int64 ? values : astype(values, DType::int64);
  build(graph_of(values), ops::Bind::def, {{{wide}}, {symbols}, {}});
}

Shape bind_sizes(const Tensor &values, bool may_be_negative, std::source_location site) {
  if (!SourceLocScope::is_open(graph_of(values))) {
    SourceLoc source_loc = SourceLoc::of_call(describe_site(site), "bind_sizes");
    SourceLocScope scope(graph_of(values), source_loc);
    return in_context(source_loc, [&] { return bind_sizes(values, may_be_negative); });
  }
  constexpr int64_t max_symbols = 4096;
  Dim count = element_count(values.shape());
  if (!values.type().is_tensor() || !is_integer(values.dtype()) || !count.is_constant() ||
      count.value() > max_symbols)
    fail("expected a fixed number of integers, ", max_symbols, " at most, got ", values.type());
  Shape symbols(count.value());
  for (Dim &symbol : symbols) symbol = fresh_symbol(graph_of(values), may_be_negative);
  Tensor wide = astype(values, DType::int64);
  // Within these bounds, adding a size to one or negating it cannot overflow.
  bind_values(may_be_negative ? clip(wide, -unbounded_size, unbounded_size) : wide, symbols);
  return symbols;
}

void add_check(const Graph &graph, const Requirement &requirement) {
  if (requirement.decide() == true) return;
  std::string relation = relation_name(requirement.relation);
  build(graph, ops::Check::def,
        {{}, {relation, requirement.a, requirement.b, requirement.rule}, {}});
}

Tensor conform_to(const Tensor &x, const Shape &shape) {
  if (x.shape() == shape) return x;
  if (x.rank() != std::ssize(shape)) fail("expected the shape ", shape, ", got ", x.type());
  for (int64_t i = 0; i < x.rank(); ++i)
    add_check(graph_of(x), {Relation::equal, x.dim(i), shape[i],
                            message("the size of axis ", i, " ({}) must be {}")});
  return reshape(x, shape);
}

Shape runtime_op_arguments(const Node &node) {
  Shape arguments;
  for (const Attribute &attribute : node.args().attributes) {
    if (const auto *flag = std::get_if<bool>(&attribute)) arguments.emplace_back(*flag);
    if (const auto *integer = std::get_if<int64_t>(&attribute)) arguments.emplace_back(*integer);
    if (const auto *size = std::get_if<Dim>(&attribute)) arguments.push_back(*size);
  }
  return arguments;
}

} // namespace sartor
