#include "reference/known_values.h"

#include "base/element.h"
#include "base/polynomial.h"
#include "graph/rules.h"
#include "reference/interpreter.h"
#include "reference/primitives.h"

namespace sartor {
namespace {

constexpr int64_t most_elements = 256;

bool is_small(const Tensor &tensor) {
  std::optional<Ints> shape = to_static(tensor.shape());
  return shape && element_count(*shape) <= most_elements;
}

bool holds_sizes(DType dtype) {
  return dtype == DType::int64 || dtype == DType::int32 || dtype == DType::boolean;
}

std::optional<Dim> decided(bool surely_true, bool surely_false) {
  return surely_true || surely_false ? std::optional(Dim(surely_true)) : std::nullopt;
}

/// One element of an elementwise op, where it can be written as a size.
std::optional<Dim> combine(const Node &node, const Shape &x) {
  if (node.is<ops::Astype>() && node.result().dtype() != DType::boolean) return x[0];
  if (node.is<ops::Negative>()) return 0 - x[0];
  if (node.is<ops::Add>()) return x[0] + x[1];
  if (node.is<ops::Subtract>()) return x[0] - x[1];
  if (node.is<ops::Multiply>()) return x[0] * x[1];
  if (node.is<ops::Minimum>()) return Dim::min(x[0], x[1]);
  if (node.is<ops::Maximum>()) return Dim::max(x[0], x[1]);
  if (node.is<ops::Where>()) return x[0] * x[1] + (1 - x[0]) * x[2];
  if (node.is<ops::Remainder>() && provably_at_most(1, x[1])) return x[0] % x[1];
  if (node.is<ops::TruncateDivide>()) {
    if (!provably_at_most(0, x[1]) || x[1] == 0) return std::nullopt;
    if (!provably_at_most(1, x[1]))
      check(node.graph(), static_cast<int64_t>(Relation::at_most), 1, x[1],
            "the divisor must be {} or more, got {}");
    return Dim::max(x[0], 0) / x[1] - Dim::max(0 - x[0], 0) / x[1];
  }
  if (x.size() != 2) return std::nullopt;
  bool below = provably_at_most(x[0] + 1, x[1]);
  bool above = provably_at_most(x[1] + 1, x[0]);
  if (node.is<ops::Equal>()) return decided(x[0] == x[1], below || above);
  if (node.is<ops::Less>()) return decided(below, provably_at_most(x[1], x[0]));
  if (node.is<ops::LessEqual>()) return decided(provably_at_most(x[0], x[1]), above);
  return std::nullopt;
}

} // namespace

std::optional<Shape> KnownValues::sizes(const Tensor &tensor) {
  if (!holds_sizes(tensor.dtype())) return std::nullopt;
  const Known &known = lookup(tensor);
  return known.constant ? to_shape(get_elements<int64_t>(*known.constant)) : known.symbolic;
}

const KnownValues::Known &KnownValues::lookup(const Tensor &tensor) {
  if (auto entry = known_.find(id_of(tensor)); entry != known_.end()) return entry->second;
  Known known = derive(tensor);
  if (std::optional<Ints> values = known.symbolic ? to_static(*known.symbolic) : std::nullopt) {
    known = {.constant = Array::empty(tensor.dtype(), evaluate(tensor.shape(), {}))};
    for (int64_t i = 0; i < std::ssize(*values); ++i) set_element(*known.constant, i, (*values)[i]);
  }
  return known_[id_of(tensor)] = std::move(known);
}

KnownValues::Known KnownValues::derive(const Tensor &tensor) {
  std::optional<Node> node = producer_of(tensor);
  if (!node || node->is<ops::Input>() || !node->regions().empty()) return {};
  if (auto stored = node->as<ops::Constant>()) return {.constant = stored->value};
  if (auto listed = node->as<ops::Sizes>()) return {.symbolic = listed->values};
  if (!is_small(tensor)) return {};

  std::vector<Array> arrays;
  for (const Tensor &operand : node->operands()) {
    const Known &known = lookup(operand);
    if (known.constant)
      arrays.push_back(*known.constant);
    else if (!known.symbolic)
      return {};
  }
  // A remainder's decomposition tests signs that the sizes do not show.
  bool is_symbolic_remainder = node->is<ops::Remainder>() && arrays.size() < 2;
  if (node->def().traits.composite && !is_symbolic_remainder) {
    std::vector<Tensor> results = node->results();
    auto position = std::ranges::find(results, id_of(tensor), id_of) - results.begin();
    return lookup(expand_composite(*node).results()[position]);
  }
  try {
    if (arrays.size() == node->operands().size())
      return {.constant = evaluate_primitive(*node, arrays)};
    if (!holds_sizes(tensor.dtype())) return {};
    return {.symbolic = node->def().traits.elementwise ? combine_sizes(*node) : move_sizes(*node)};
  } catch (const Error &) {
    return {}; // It rests on a symbol, outgrows a size, or is a fault that a run reports.
  }
}

std::optional<Shape> KnownValues::move_sizes(const Node &node) {
  if (!node.def().traits.view && !node.is<ops::Concatenate>() && !node.is<ops::Take>())
    return std::nullopt;
  // The interpreter moves positions in a table of all the operands' sizes.
  Shape table;
  std::vector<Array> arrays;
  for (const Tensor &operand : node.operands()) {
    bool is_indices = node.is<ops::Take>() && !arrays.empty();
    std::optional<Shape> values = sizes(operand);
    if (!values || (is_indices && !constant(operand))) return std::nullopt;
    Ints positions = is_indices
                         ? evaluate(*values, {})
                         : axis_range(std::ssize(table), std::ssize(table) + std::ssize(*values));
    arrays.push_back(Array::from(positions, evaluate(operand.shape(), {})));
    table = joined(table, *values);
  }
  return permute(table, get_elements<int64_t>(evaluate_primitive(node, arrays)));
}

std::optional<Shape> KnownValues::combine_sizes(const Node &node) {
  Ints shape = evaluate(node.result().shape(), {});
  std::vector<Shape> elements(element_count(shape));
  for (const Tensor &operand : node.operands()) {
    std::optional<Shape> values = sizes(operand);
    if (!values) return std::nullopt;
    Ints strides = reference::broadcast_strides(evaluate(operand.shape(), {}), shape.size());
    auto next = elements.begin();
    for_each_index(shape,
                   [&](const Ints &index) { next++->push_back((*values)[dot(index, strides)]); });
  }
  Shape result;
  for (const Shape &operands : elements) {
    std::optional<Dim> element = combine(node, operands);
    if (!element) return std::nullopt;
    result.push_back(*element);
  }
  return result;
}

} // namespace sartor
