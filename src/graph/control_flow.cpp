#include "graph/rules.h"

#include "support/dtype/element.h"
#include "support/shape/polynomial.h"

namespace sartor {
namespace {

// A loop body whose sizes change is rebuilt with all its nested loops; this bounds the blow-up.
constexpr int64_t max_rebuilds = 1024;
thread_local int64_t open_rebuilds = 1;

Shape symbols_bound_in(const Block &block) {
  Shape symbols;
  for (const Node &node : block.nodes())
    symbols = joined(std::move(symbols), symbols_bound_by(node));
  return symbols;
}

bool differ_in_rank(const TensorType &a, const TensorType &b) {
  return a.is_tensor() && b.is_tensor() && a.is_ranked() && b.is_ranked() &&
         a.shape.size() != b.shape.size();
}

/// A dummy result for a branch that always fails.
Tensor placeholder(const Graph &graph, TensorType type, const Shape &passing) {
  if (!type.is_tensor()) {
    type.shape = {};
    type.rank_kind = RankKind::free;
    return empty_container(graph, type.is_optional(), type.str());
  }
  type = common_type(type, type, passing, [](const Dim &) { return 0; });
  return broadcast_to(constant(graph, Array::zeros(type.dtype, {})), type.shape);
}

std::vector<Block> trace_branches(const Graph &graph,
                                  const std::array<const BranchBody *, 2> &bodies,
                                  bool defers_errors) {
  std::vector<Block> blocks(2);
  std::optional<size_t> failed;
  std::string reason;
  for (size_t i = 0; i < 2; ++i) {
    try {
      blocks[i] = trace_block(graph, {}, [&](const auto &) { return (*bodies[i])(); });
    } catch (const Error &error) {
      if (!defers_errors || failed) throw;
      failed = i;
      reason = error.what();
    }
  }
  if (!failed) return blocks;
  const Block &other = blocks[1 - *failed];
  blocks[*failed] = trace_block(graph, {}, [&](const auto &) {
    failure(graph, reason);
    std::vector<Tensor> results;
    for (const Tensor &result : other.results())
      results.push_back(placeholder(graph, result.type(), symbols_bound_in(other)));
    return results;
  });
  return blocks;
}

/// Runs `action`, and prefixes its errors with the call site and op, as a builder call does. Only
/// for the op's own work, not for building a body.
template <typename Action>
auto at_site(const std::string &site, std::string_view op, Action action) {
  return site.empty() ? action() : in_context(SourceLoc::of_call(site, op), action);
}

/// Rebuilds a loop's body until the carried types fit both the initial values and the body's
/// results.
class LoopTracer {
public:
  LoopTracer(const LoopBody &body, std::vector<Tensor> initial_values, const LoopOptions &options)
      : initial(std::move(initial_values)), types(types_of(initial)), body_(body),
        options_(options), graph_(graph_of(initial[0])), carried_(std::ssize(initial)) {}

  Block trace() {
    auto restore = [outer = open_rebuilds](int64_t *count) { *count = outer; };
    std::unique_ptr<int64_t, decltype(restore)> scope(&open_rebuilds, restore);
    for (int64_t outer = open_rebuilds;; open_rebuilds += outer) {
      if (open_rebuilds > max_rebuilds)
        fail("the sizes in nested loops must settle in ", max_rebuilds, " passes, got more");
      Block block = trace_block(graph_, types, [&](const auto &values) { return step(values); });
      if (!at_site(options_.site, "while_loop", [&] { return widen(block); })) return block;
      discard_block(graph_, block);
    }
  }

  std::vector<Tensor> initial;
  std::vector<TensorType> types;
  Shape symbols;

private:
  std::vector<Tensor> step(const std::vector<Tensor> &values) {
    std::vector<Tensor> results = body_(sublist(values, 0, carried_));
    for (size_t i = carried_; options_.collects && i < results.size(); ++i)
      results[i] = list_push(i < values.size() ? values[i] : graph_.empty_list(results[i].dtype()),
                             results[i]);
    return results;
  }

  /// Widens the carried types to fit the block's results. Returns whether any type changed.
  bool widen(const Block &block) {
    std::vector<TensorType> results = types_of(block.results());
    std::vector<TensorType> before = types;
    while (options_.collects && initial.size() < results.size())
      types.push_back(initial.emplace_back(graph_.empty_list(results[types.size()].dtype)).type());
    auto refuse = [&] { fail("the body's results must be ", before, ", got ", results); };
    if (results.size() != types.size()) refuse();
    Shape passing = joined(symbols_bound_in(block), symbols);
    for (size_t i = 0; i < types.size(); ++i) {
      if (differ_in_rank(types[i], results[i])) refuse();
      types[i] = common_type(types[i], results[i], passing, [&](const Dim &size) {
        return contains(symbols, size) ? size : symbols.emplace_back(fresh_symbol(graph_));
      });
    }
    return types != before;
  }

  const LoopBody &body_;
  const LoopOptions &options_;
  Graph graph_;
  int64_t carried_;
};

Tensor as_index(const Graph &graph, const Operand &bound) {
  const auto *tensor = std::get_if<Tensor>(&bound.value);
  if (!tensor) return constant(graph, Array::scalar<int64_t>(0)) + bound;
  if (!is_integer(tensor->dtype())) fail("a bound must be an integer, got ", tensor->type());
  return reshape(astype(*tensor, DType::int64), {});
}

} // namespace

TensorType common_type(const TensorType &a, const TensorType &b, const Shape &passing,
                       const std::function<Dim(const Dim &)> &resize) {
  if (a.dtype != b.dtype || a.is_list() != b.is_list() || a.is_tensor() != b.is_tensor())
    fail("the values must agree in type, got ", a, " and ", b);
  TensorType type = a.rank_kind == RankKind::free ? b : a;
  const TensorType &other = b.rank_kind == RankKind::free ? a : b;
  type.container = a.is_optional() ? a.container : b.container;
  if (type.is_ranked() && (!other.is_ranked() || type.shape.size() != other.shape.size()))
    return {type.dtype, {}, type.container, RankKind::unknown};
  for (size_t i = 0; i < type.shape.size(); ++i) {
    Dim &size = type.shape[i];
    bool passes = std::ranges::any_of(symbols_in(size), [&](const std::string &symbol) {
      return contains(passing, Dim(symbol));
    });
    if (passes || size != other.shape[i]) size = type.is_tensor() ? resize(size) : varying_size;
  }
  return type;
}

std::vector<TensorType> common_results(const Block &a, const Block &b,
                                       const std::function<Dim(const Dim &)> &resize) {
  std::vector<TensorType> types = types_of(a.results());
  std::vector<TensorType> others = types_of(b.results());
  if (types.size() != others.size())
    fail("the branches must give equally many values, got ", types, " and ", others);
  Shape passing = joined(symbols_bound_in(a), symbols_bound_in(b));
  for (size_t i = 0; i < types.size(); ++i)
    types[i] = common_type(types[i], others[i], passing, resize);
  return types;
}

std::vector<Tensor> build_cond(const Tensor &predicate, const BranchBody &when_true,
                               const BranchBody &when_false, const CondOptions &options) {
  Graph graph = at_site(options.site, "cond", [&] { return graph_of(predicate); });
  std::vector<Block> blocks =
      trace_branches(graph, {&when_true, &when_false}, options.defers_errors);
  Shape symbols;
  std::vector<TensorType> types = at_site(options.site, "cond", [&] {
    return common_results(blocks[0], blocks[1],
                          [&](const Dim &) { return symbols.emplace_back(fresh_symbol(graph)); });
  });
  auto lacks_rank = [](const TensorType &type) { return type.is_tensor() && !type.is_ranked(); };
  if (!options.choose || std::ranges::none_of(types, lacks_rank))
    return call_builder({ops::Cond::def, {{predicate}}, {symbols}, blocks, graph, options.site});
  for (const Block &block : blocks) discard_block(graph, block);
  return in_context("the branches differ in rank", options.choose) ? when_true() : when_false();
}

std::vector<Tensor> build_while_loop(const LoopCondition &condition, const LoopBody &body,
                                     const std::vector<Tensor> &initial,
                                     const LoopOptions &options) {
  if (initial.empty() || !initial[0])
    fail(options.site, " (while_loop): expected at least one carried tensor, got none");
  Graph graph = graph_of(initial[0]);
  LoopTracer loop(body, initial, options);
  Block step = loop.trace();
  Block test = trace_block(graph, loop.types, [&](const std::vector<Tensor> &values) {
    return std::vector{condition(sublist(values, 0, std::ssize(initial)))};
  });
  return call_builder({ops::WhileLoop::def,
                       {{loop.initial.begin(), loop.initial.end()}},
                       {loop.symbols},
                       {test, step},
                       graph,
                       options.site});
}

std::vector<Tensor> build_for_loop(const Graph &graph, const Operand &lower, const Operand &upper,
                                   const CountedBody &body, const std::vector<Tensor> &initial,
                                   const LoopOptions &options) {
  auto index = [&](const Operand &bound) {
    return at_site(options.site, "for_loop", [&] { return as_index(graph, bound); });
  };
  Tensor first = index(lower);
  Tensor end = index(upper);
  auto step = [&](const std::vector<Tensor> &values) {
    std::vector<Tensor> next = body(values[0], sublist(values, 1, std::ssize(values)));
    return joined(std::vector{values[0] + 1}, next);
  };
  std::vector<Tensor> results =
      build_while_loop([&](const std::vector<Tensor> &values) { return less(values[0], end); },
                       step, joined(std::vector{first}, initial), options);
  return sublist(results, 1, std::ssize(results));
}

std::vector<Tensor> scan_steps(const Graph &graph, const Dim &count,
                               const std::vector<Tensor> &initial, const CountedBody &body) {
  auto step = [&](const Tensor &index, const std::vector<Tensor> &carried) {
    std::vector<Tensor> results = body(index, carried);
    if (results.size() < carried.size())
      fail("the body must give ", carried.size(), " values or more, got ", results.size());
    for (size_t i = 0; i < carried.size(); ++i)
      results[i] = conform_to(results[i], carried[i].shape());
    return results;
  };
  std::vector<Tensor> results = build_for_loop(graph, 0, count, step, initial, {.collects = true});
  for (size_t i = initial.size(); i < results.size(); ++i) {
    Shape shape = joined(Shape{count}, results[i].shape());
    results[i] = contains(shape, Dim(varying_size)) ? list_stack(results[i], 0)
                                                    : join_list(results[i], 0, true, shape);
  }
  return results;
}

std::vector<Tensor> scan_steps(const Dim &count, const std::vector<Tensor> &initial,
                               const CountedBody &body) {
  return scan_steps(graph_of(initial.at(0)), count, initial, body);
}

std::vector<Tensor> cond(const Tensor &predicate, const BranchBody &when_true,
                         const BranchBody &when_false, std::source_location site) {
  return build_cond(predicate, when_true, when_false, {describe_site(site)});
}

std::vector<Tensor> while_loop(const LoopCondition &condition, const LoopBody &body,
                               const std::vector<Tensor> &initial, std::source_location site) {
  return build_while_loop(condition, body, initial, {describe_site(site)});
}

std::vector<Tensor> for_loop(const Operand &lower, const Operand &upper, const CountedBody &body,
                             const std::vector<Tensor> &initial) {
  std::string site = describe_site(lower.site);
  if (initial.empty() || !initial[0])
    fail(site, " (for_loop): expected at least one carried tensor, got none");
  return build_for_loop(graph_of(initial[0]), lower, upper, body, initial, {site});
}

} // namespace sartor
