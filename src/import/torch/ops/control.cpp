// Branches, loops, regions, assertions, and the ops between tensors and numbers.
#include "import/torch/rules.h"

namespace sartor::torch {
namespace {

using Values = std::vector<Value>;

/// The arguments of a higher-order op, which must number `count` or more.
Values higher_order_arguments(Call &n, size_t count) {
  Values arguments = n.positional();
  if (arguments.size() < count) fail("expected ", count, " arguments, got ", arguments.size());
  return arguments;
}

const FxGraph &subgraph(const Value &value) {
  if (!value.graph) fail("expected a graph, got ", value);
  return *value.graph;
}

/// Numbers pass through branches and loops as scalars.
Tensors as_tensors(const Call &n, const Values &values) {
  Tensors tensors;
  for (const Value &value : values)
    tensors.push_back(value.kind == Value::Kind::tensor
                          ? value.tensor
                          : number_tensor(n.graph, value,
                                          value.kind == Value::Kind::real   ? DType::float64
                                          : value.kind == Value::Kind::flag ? DType::boolean
                                                                            : DType::int64));
  return tensors;
}

/// Builds `graph` on `tensors` and then `captured`, none of which it may write to.
Tensors block_of(const Call &n, const Value &graph, const Tensors &tensors, Values captured) {
  for (Value &value : captured) value.alias = nullptr;
  return as_tensors(n, n.scope->call(subgraph(graph), joined(Results(tensors).values, captured)));
}

Tensor predicate_in(const Tensors &results) {
  if (results.size() != 1) fail("expected one condition, got ", results.size());
  return reshape(with_dtype(results[0], DType::boolean), {});
}

Results import_cond(Call &n) {
  Values arguments = higher_order_arguments(n, 4);
  auto branch = [&](size_t index) { return block_of(n, arguments[index], {}, arguments[3].items); };
  if (arguments[0].is_number() && arguments[0].integer.is_constant())
    return branch(arguments[0].integer != 0 ? 1 : 2);
  return build_cond(
      predicate_in(as_tensors(n, {arguments[0]})), [&] { return branch(1); },
      [&] { return branch(2); }, {});
}

class InsideLoop {
public:
  explicit InsideLoop(const Call &n) : depth_(++n.scope->import.loop_depth) {}
  InsideLoop(const InsideLoop &) = delete;
  InsideLoop &operator=(const InsideLoop &) = delete;
  ~InsideLoop() { --depth_; }

private:
  int &depth_;
};

Results import_while_loop(Call &n) {
  Values arguments = higher_order_arguments(n, 4);
  InsideLoop inside(n);
  auto condition = [&](const Tensors &carried) {
    return predicate_in(block_of(n, arguments[0], carried, arguments[3].items));
  };
  auto body = [&](const Tensors &carried) {
    return block_of(n, arguments[1], carried, arguments[3].items);
  };
  return build_while_loop(condition, body, as_tensors(n, arguments[2].items), {});
}

/// Runs `graph` on the carried values and each entry of `xs`, and stacks its further results.
Tensors scanned(const Call &n, const Value &graph, const Tensors &initial, const Tensors &xs,
                const Values &captured) {
  if (xs.empty()) fail("expected a tensor to loop over, got none");
  InsideLoop inside(n);
  return scan_steps(n.graph, xs[0].dim(0), initial, [&](const Tensor &index, Tensors inputs) {
    for (const Tensor &x : xs) inputs.push_back(take(x, index, 0));
    return block_of(n, graph, inputs, captured);
  });
}

Results import_scan(Call &n) {
  Values arguments = higher_order_arguments(n, 4);
  Tensors initial = as_tensors(n, arguments[1].items);
  return scanned(n, arguments[0], initial, as_tensors(n, arguments[2].items), arguments[3].items);
}

Results import_map(Call &n) {
  Values arguments = higher_order_arguments(n, 3);
  return scanned(n, arguments[0], {}, as_tensors(n, arguments[1].items), arguments[2].items);
}

/// Builds the graph at `graph_index` in place, on the arguments from `first_operand` on.
Values inlined(Call &n, size_t graph_index, size_t first_operand) {
  Values arguments = higher_order_arguments(n, first_operand);
  return n.scope->call(subgraph(arguments[graph_index]),
                       {arguments.begin() + static_cast<int64_t>(first_operand), arguments.end()});
}

Results import_grad_mode(Call &n) {
  Values results = inlined(n, 1, 2);
  if (n.first().integer == 0)
    for (Value &result : results)
      if (result.tensor && is_float(result.tensor.dtype()))
        result.tensor = stop_gradient(result.tensor);
  return results;
}

/// Fails the runs in which `holds` is false.
Results asserted(Call &n, const Value &holds) {
  std::string reason = quote(n.text("assert_msg"));
  add_check(n.graph, {Relation::at_most, 1, holds.integer,
                      message("expected an assertion to hold, got ", reason)});
  return {};
}

Results import_range_check(Call &n) {
  Dim size = n.size("size");
  if (n.has("min"))
    add_check(n.graph,
              {Relation::at_most, n.size("min"), size, "expected a value of {} or more, got {}"});
  if (n.has("max"))
    add_check(n.graph,
              {Relation::at_most, size, n.size("max"), "the value ({}) must be {} at most"});
  return {};
}

Results no_effect(Call &n) {
  n.positional();
  return {};
}

Results import_item(Call &n) { return number_in(n.input()); }

Value traced_size(const Call &n, const SymInt &traced) {
  std::optional<Dim> size = n.scope->size(traced);
  if (!size) fail("expected a stride or an offset that the sizes determine, got another");
  return Value::of_integer(*size);
}

Results import_stride(Call &n) {
  return traced_size(n,
                     n.first_meta().strides.at(normalize_axis(n.integer("dim"), n.input().rank())));
}

Results import_storage_offset(Call &n) {
  n.ignore({"self"});
  return traced_size(n, n.first_meta().offset);
}

Results import_is_contiguous(Call &n) {
  if (n.has("memory_format")) fail("expected no memory_format, got one");
  Tensor x = n.input();
  Dim expected = 1, holds = 1;
  auto is_equal = [&](const Dim &a, const Value &b) {
    return apply_to_numbers(n.graph, "eq", {Value::of_integer(a), b}).integer;
  };
  for (int64_t axis = x.rank(); axis-- > 0; expected = expected * x.dim(axis)) {
    Dim fits = is_equal(expected, traced_size(n, n.first_meta().strides.at(axis)));
    holds = Dim::min(holds, Dim::max(fits, is_equal(x.dim(axis), Value::of_integer(1))));
  }
  return Value::of_flag(Dim::max(holds, is_equal(expected, Value::of_integer(0))));
}

} // namespace

std::vector<Rule> control_rules() {
  return {
      {"higher_order.cond", import_cond},
      {"higher_order.invoke_subgraph", [](Call &n) -> Results { return inlined(n, 0, 2); }},
      {"higher_order.map_impl", import_map},
      {"higher_order.scan", import_scan},
      {"higher_order.while_loop", import_while_loop},
      // The nodes inside declare the types that autocast gave them.
      {"higher_order.wrap_with_autocast", [](Call &n) -> Results { return inlined(n, 4, 5); }},
      {"higher_order.wrap_with_set_grad_enabled", import_grad_mode},
      {"aten._assert_async",
       [](Call &n) -> Results {
         return asserted(n, number_in(with_dtype(n.input(), DType::boolean)));
       }},
      {"aten._assert_scalar", [](Call &n) -> Results { return asserted(n, n.value("self")); }},
      // The scope has checked each tensor against its declared type.
      {"aten._assert_tensor_metadata", no_effect},
      {"aten._local_scalar_dense", import_item},
      {"aten.is_nonzero",
       [](Call &n) -> Results { return number_in(with_dtype(n.input(), DType::boolean)); }},
      {"aten.item", import_item},
      {"aten.sym_constrain_range", import_range_check},
      {"aten.sym_constrain_range_for_size", import_range_check},
      {"aten.sym_is_contiguous", import_is_contiguous},
      {"aten.sym_numel",
       [](Call &n) -> Results { return Value::of_integer(element_count(n.input().shape())); }},
      {"aten.sym_size",
       [](Call &n) -> Results { return Value::of_integer(n.input().dim(n.integer("dim"))); }},
      {"aten.sym_storage_offset", import_storage_offset},
      {"aten.sym_stride", import_stride},
  };
}

} // namespace sartor::torch
