#include "passes/passes.h"

#include "graph/rules.h"
#include "passes/canonicalize/constants.h"

namespace sartor {
namespace {

/// Replaces the node by `x` if their types are equal.
Replacement if_same_type(const Node &node, const Tensor &x) {
  return x.type() == node.result().type() ? Replacement(x) : Replacement();
}

/// If the node slices only fixed sizes out of a shape, returns just those, which then fold.
/// Exporters compute attention's scale from such a slice.
Tensor fixed_sizes(const Node &node) {
  auto window = node.as<ops::SliceView>();
  auto shape = window ? match<ops::Sizes>(window->x) : std::nullopt;
  if (!window || !shape || !to_static(window->starts) || !to_static(window->sizes)) return {};
  int64_t first = window->starts[0].value(), end = first + window->sizes[0].value();
  if (first < 0 || end <= first || end > std::ssize(shape->values)) return {};
  Shape part = sublist(shape->values, first, end);
  return to_static(part) ? sizes(node.graph(), part) : Tensor();
}

Replacement simplify_view(const Node &node) {
  if (auto outer = node.as<ops::Transpose>()) {
    Ints order = permutation_of(*outer);
    if (std::ranges::is_sorted(order)) return outer->x;
    if (auto inner = match<ops::Transpose>(outer->x))
      return transpose(inner->x, permute(permutation_of(*inner), order));
    return {};
  }
  Tensor x = node.operands()[0];
  if (auto inner = match<ops::Reshape>(x); inner && node.is<ops::Reshape>())
    return reshape(inner->x, node.result().shape());
  if (auto window = node.as<ops::SliceView>(); window && window->steps != Ints(x.rank(), 1))
    return {};
  if (Tensor fixed = fixed_sizes(node)) return fixed;
  return if_same_type(node, x);
}

Replacement simplify_arithmetic(const Node &node) {
  std::vector<Tensor> x = node.operands();
  if (node.is<ops::Astype>()) return if_same_type(node, x[0]);
  if (x.size() != 2 || x[0].type() != node.result().type()) return {};
  std::optional<double> scalar = float_scalar(x[1]);
  if (scalar == 1 &&
      (node.is<ops::Multiply>() || node.is<ops::Divide>() || node.is<ops::RealPower>()))
    return x[0];
  if (scalar == 2 && node.is<ops::RealPower>()) return x[0] * x[0];
  return {};
}

/// Whether the node converts a large constant to a wider type. The scales of a `dequantize` do not
/// count, so they are still folded.
bool expands_large_constant(const Node &node) {
  constexpr int64_t few_elements = 4096;
  auto op = node.as<ops::Astype>();
  if (!op || !is_constant(op->x) || dtype_size(op->x.dtype()) >= dtype_size(op->dtype))
    return false;
  auto dequantizes = [](const Node &user) { return user.is<ops::Dequantize>(); };
  return element_count(op->x.shape()).value() > few_elements &&
         std::ranges::none_of(users_of(node.result()), dequantizes);
}

Replacement simplify_node(const Node &node) {
  if (auto check = node.as<ops::Check>()) {
    Requirement requirement{parse_relation(check->relation), check->a, check->b, check->rule};
    return requirement.decide() == true ? Replacement(std::vector<Tensor>{}) : Replacement();
  }
  Replacement simpler = node.def().traits.view          ? simplify_view(node)
                        : node.def().traits.elementwise ? simplify_arithmetic(node)
                                                        : Replacement();
  return simpler.tensors ? simpler : fold_constant(node);
}

} // namespace

void simplify(const Graph &graph) {
  rewrite(graph, simplify_node);
  remove_common_subexpressions(graph);
}

void simplify_without_expanding(const Graph &graph) {
  rewrite(graph, [](const Node &node) {
    return expands_large_constant(node) ? Replacement() : simplify_node(node);
  });
  remove_common_subexpressions(graph);
}

} // namespace sartor
