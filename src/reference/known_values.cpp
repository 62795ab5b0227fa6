#include "reference/known_values.h"

#include "graph/element_types.h"
#include "graph/rules.h"
#include "reference/interpreter.h"
#include "reference/primitives.h"
#include "support/dtype/element.h"
#include "support/shape/polynomial.h"

namespace sartor {
namespace {

constexpr int64_t max_elements = 256;

bool holds_sizes(DType dtype) {
  return dtype == DType::int64 || dtype == DType::int32 || dtype == DType::boolean;
}

/// 1 where a < b, and otherwise 0.
Dim is_below(const Dim &a, const Dim &b) { return Dim::min(Dim::max(b - a, 0), 1); }
Dim is_unequal(const Dim &a, const Dim &b) { return is_below(a, b) + is_below(b, a); }

/// One element of an elementwise op, where it can be written as a size.
std::optional<Dim> combine(const Node &node, const Shape &x) {
  if (node.is<ops::Astype>())
    return node.result().dtype() == DType::boolean ? is_unequal(x[0], 0) : x[0];
  if (node.is<ops::Negative>()) return 0 - x[0];
  if (node.is<ops::Add>()) return x[0] + x[1];
  if (node.is<ops::Subtract>()) return x[0] - x[1];
  if (node.is<ops::Multiply>()) return x[0] * x[1];
  if (node.is<ops::Minimum>()) return Dim::min(x[0], x[1]);
  if (node.is<ops::Maximum>()) return Dim::max(x[0], x[1]);
  if (node.is<ops::Where>()) return x[0] * x[1] + (1 - x[0]) * x[2];
  if (node.is<ops::Remainder>() && provably_at_most(1, x[1])) return x[0] % x[1];
  if (node.is<ops::TruncateDivide>() || node.is<ops::FloorDivide>()) {
    if (!provably_at_most(0, x[1]) || x[1] == 0) return std::nullopt;
    add_check(node.graph(), {Relation::at_most, 1, x[1], "the divisor must be {} or more, got {}"});
    if (node.is<ops::FloorDivide>()) return x[0] / x[1];
    return Dim::max(x[0], 0) / x[1] - Dim::max(0 - x[0], 0) / x[1];
  }
  if (node.is<ops::Equal>())
    return node.operands()[0].dtype() == DType::boolean && x[1] == 0 ? 1 - x[0]
                                                                     : 1 - is_unequal(x[0], x[1]);
  if (node.is<ops::Less>()) return is_below(x[0], x[1]);
  if (node.is<ops::LessEqual>()) return 1 - is_below(x[1], x[0]);
  return std::nullopt;
}

} // namespace

bool KnownValues::is_small(const Tensor &tensor) const {
  const TensorType &type = tensor.type();
  Shape sizes = type.shape;
  for (Dim &size : sizes) size = size.substitute(lengths_);
  std::optional<Ints> shape = to_static(sizes);
  return type.is_tensor() && type.is_ranked() && shape && element_count(*shape) <= max_elements;
}

std::optional<Node> KnownValues::evaluable_producer(const Tensor &tensor) const {
  std::optional<Node> node = producer_of(tensor);
  if (!node || !is_small(tensor)) return std::nullopt;
  const OpDef &def = node->def();
  bool is_opaque =
      def.traits.effect || def.traits.runtime_op || def.traits.containers || def.binds_symbols();
  return is_opaque ? std::nullopt : node;
}

std::vector<Tensor> KnownValues::in_block(const std::function<std::vector<Tensor>()> &build) {
  auto forget = [this, count = noted_.size()](KnownValues *) {
    for (; noted_.size() > count; noted_.pop_back()) known_.erase(noted_.back());
  };
  std::unique_ptr<KnownValues, decltype(forget)> scope(this, forget);
  return build();
}

std::optional<Shape> KnownValues::sizes(const Tensor &tensor) {
  if (!holds_sizes(tensor.dtype())) return std::nullopt;
  const Known &known = lookup(tensor);
  return known.constant ? to_shape(get_elements<int64_t>(*known.constant)) : known.symbolic;
}

const KnownValues::Known &KnownValues::lookup(const Tensor &tensor) {
  // Evaluate operands first, without recursion: a dependency chain may be as long as the model.
  for (std::vector<Tensor> open{tensor}; !open.empty();) {
    Tensor next = open.back();
    size_t waiting = open.size();
    bool is_new = !known_.contains(id_of(next));
    if (std::optional<Node> node = is_new ? evaluable_producer(next) : std::nullopt)
      for (const Tensor &operand : node->operands())
        if (!known_.contains(id_of(operand))) open.push_back(operand);
    if (open.size() > waiting) continue;
    if (is_new) note(next, derive(next));
    open.pop_back();
  }
  return known_.at(id_of(tensor));
}

void KnownValues::note(const Tensor &tensor, Known known) {
  if (std::optional<Ints> values = known.symbolic ? to_static(*known.symbolic) : std::nullopt) {
    known = {.constant = Array::empty(tensor.dtype(), evaluate(tensor.shape(), lengths_))};
    for (int64_t i = 0; i < std::ssize(*values); ++i) set_element(*known.constant, i, (*values)[i]);
  }
  known_[id_of(tensor)] = std::move(known);
  noted_.push_back(id_of(tensor));
}

KnownValues::Known KnownValues::derive(const Tensor &tensor) {
  if (auto stored = match<ops::Constant>(tensor)) return {.constant = stored->value};
  if (auto listed = match<ops::Sizes>(tensor)) return {.symbolic = listed->values};
  std::optional<Node> node = evaluable_producer(tensor);
  if (!node) return {};

  bool measures = node->is<ops::ShapeOf>() || node->is<ops::SizeOf>() || node->is<ops::RankOf>();
  std::vector<Array> arrays;
  for (const Tensor &operand : node->operands()) {
    const Known &known = lookup(operand);
    if (known.constant)
      arrays.push_back(*known.constant);
    else if (!known.symbolic && !(measures && operand.type().is_ranked()))
      return {};
  }
  // The decompositions of these ops test signs, which symbolic sizes do not reveal.
  bool rounds_down = node->is<ops::Remainder>() || node->is<ops::FloorDivide>();
  if (decomposes(*node) && (!rounds_down || arrays.size() == 2)) {
    std::vector<Tensor> results = node->results();
    auto position = std::ranges::find(results, id_of(tensor), id_of) - results.begin();
    return lookup(expand_composite(*node).results()[position]);
  }
  try {
    if (arrays.size() == node->operands().size())
      return {.constant = evaluate_primitive(*node, arrays, lengths_)};
    if (!holds_sizes(tensor.dtype())) return {};
    return {.symbolic = node->def().traits.elementwise ? combine_sizes(*node) : move_sizes(*node)};
  } catch (const Error &) {
    return {}; // It needs a symbol's value, overflows a size, or is an error for a run to report.
  }
}

std::optional<Shape> KnownValues::move_sizes(const Node &node) {
  if (!node.def().traits.view && !node.is<ops::Concatenate>() && !node.is<ops::Take>())
    return std::nullopt;
  // Put all the operands' sizes in a table, and run the op on indices into that table.
  Shape table;
  std::vector<Array> arrays;
  for (const Tensor &operand : node.operands()) {
    bool is_indices = node.is<ops::Take>() && !arrays.empty();
    std::optional<Shape> values = sizes(operand);
    if (!values || (is_indices && !constant(operand))) return std::nullopt;
    Ints positions = is_indices
                         ? evaluate(*values, {})
                         : axis_range(std::ssize(table), std::ssize(table) + std::ssize(*values));
    arrays.push_back(Array::from(positions, evaluate(operand.shape(), lengths_)));
    table = joined(table, *values);
  }
  return permute(table, get_elements<int64_t>(evaluate_primitive(node, arrays, lengths_)));
}

std::optional<Shape> KnownValues::combine_sizes(const Node &node) {
  Ints shape = evaluate(node.result().shape(), lengths_);
  std::vector<Shape> elements(element_count(shape));
  for (const Tensor &operand : node.operands()) {
    std::optional<Shape> values = sizes(operand);
    if (!values) return std::nullopt;
    Ints strides = reference::broadcast_strides(evaluate(operand.shape(), lengths_), shape.size());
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
