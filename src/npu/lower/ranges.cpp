#include "npu/lower/ranges.h"

#include "graph/rules.h"

namespace sartor::tosa {
namespace {

constexpr int max_range_depth = 64;

ValueRange hull(std::initializer_list<double> values) {
  return {std::min(values), std::max(values)};
}
ValueRange hull(ValueRange a, ValueRange b) {
  return hull({a.lowest, a.highest, b.lowest, b.highest});
}
ValueRange negated(ValueRange a) { return {-a.highest, -a.lowest}; }
ValueRange sum_of(ValueRange a, ValueRange b) {
  return {a.lowest + b.lowest, a.highest + b.highest};
}

ValueRange product_of(ValueRange a, ValueRange b) {
  return hull(
      {a.lowest * b.lowest, a.lowest * b.highest, a.highest * b.lowest, a.highest * b.highest});
}

/// The range of a sum of up to `count` terms.
ValueRange total_of(ValueRange term, const Dim &count) {
  return product_of(term, {0, count.is_constant() ? static_cast<double>(count.value()) : 0x1p63});
}

std::optional<ValueRange> of_pair(const Node &node, ValueRange a, ValueRange b) {
  using namespace ops;
  bool are_positive = a.lowest >= 0 && b.lowest >= 0;
  if (node.is<Add>()) return sum_of(a, b);
  if (node.is<Subtract>()) return sum_of(a, negated(b));
  if (node.is<Multiply>()) return product_of(a, b);
  if (node.is<Minimum>())
    return ValueRange{std::min(a.lowest, b.lowest), std::min(a.highest, b.highest)};
  if (node.is<Maximum>())
    return ValueRange{std::max(a.lowest, b.lowest), std::max(a.highest, b.highest)};
  if (node.is<TruncateDivide>()) return b.lowest >= 0 ? hull(a, {0, 0}) : hull(a, negated(a));
  if (node.is<Fmod>() || node.is<RightShift>()) return hull(a, {0, 0});
  if (node.is<LeftShift>()) return product_of(a, {0, std::exp2(std::clamp(b.highest, 0.0, 64.0))});
  if (node.is<BitwiseAnd>() && (a.lowest >= 0 || b.lowest >= 0))
    return ValueRange{0, are_positive    ? std::min(a.highest, b.highest)
                         : a.lowest >= 0 ? a.highest
                                         : b.highest};
  if (!node.is<BitwiseAnd>() && !node.is<BitwiseOr>() && !node.is<BitwiseXor>())
    return std::nullopt;
  double power = std::exp2(
      std::ceil(std::log2(std::max({a.highest + 1, b.highest + 1, -a.lowest, -b.lowest}))));
  return ValueRange{are_positive ? 0 : -power, power - 1};
}

bool is_port_or_carried(const Tensor &x) {
  std::optional<Node> node = producer_of(x);
  return !node || node->is<ops::Input>() || node->is<ops::WhileLoop>();
}

bool is_modular(const Node &node) {
  using namespace ops;
  if (auto op = node.as<Reduce>()) return op->kind == ReduceKind::sum;
  return node.def().traits.view ||
         contains(std::array{&Add::def, &Subtract::def, &Multiply::def, &Negative::def, &Where::def,
                             &Concatenate::def},
                  &node.def());
}

/// For `where(x < 0, x + size, x)`, which counts a negative index from the end: that sum.
std::optional<ops::Add> index_from_end(const Node &node) {
  auto op = node.as<ops::Where>();
  auto test = op ? match<ops::Less>(op->condition) : std::nullopt;
  auto sum = op ? match<ops::Add>(op->x) : std::nullopt;
  return op && test && sum && test->x1.is(op->y) && sum->x1.is(op->y) ? sum : std::nullopt;
}

} // namespace

bool IntegerRanges::saturates(const Tensor &x) {
  std::optional<Node> node = producer_of(x);
  if (!node || fits_int32(x)) return false;
  if (constants_.of(x)) return true;
  if (auto cast = node->as<ops::Astype>()) return has_narrow_ports_ && is_float(cast->x.dtype());
  return (node->def().traits.view || node->is<ops::Minimum>() || node->is<ops::Maximum>()) &&
         has_narrow_ports_ && std::ranges::all_of(node->operands(), [&](const Tensor &operand) {
           return fits_int32(operand) || saturates(operand);
         });
}

bool IntegerRanges::only_wraps(const Tensor &x) {
  int budget = 256; // The paths through shared values may be exponentially many.
  return has_narrow_ports_ && !saturates(x) && only_wraps(x, budget);
}

bool IntegerRanges::only_wraps(const Tensor &x, int &budget) {
  if (--budget == 0) return false;
  return std::ranges::all_of(users_of(x), [&](const Node &user) {
    OpArgs args = user.args();
    for (size_t i = 0; i < args.operands.size(); ++i)
      if (user.def().operands[i].elements != Elements::index &&
          std::ranges::find(args.operands[i], id_of(x), id_of) != args.operands[i].end())
        return is_modular(user) && (fits_int32(user.result()) || only_wraps(user.result(), budget));
    return true;
  });
}

void IntegerRanges::bound_counter(const Node &loop) {
  auto op = ops::WhileLoop::read(loop.args());
  auto test = match<ops::Less>(op.condition.results()[0]);
  std::vector<Tensor> tested = op.condition.arguments(), counters = op.body.arguments();
  for (size_t i = 0; test && i < tested.size(); ++i) {
    bool is_below = test->x1.is(tested[i]);
    if (!is_integer(tested[i].dtype()) || !(is_below || test->x2.is(tested[i]))) continue;
    ValueRange range = of(counters[i]);
    if (is_below)
      range.highest = std::min(range.highest, of(test->x2).highest - 1);
    else
      range.lowest = std::max(range.lowest, of(test->x1).lowest + 1);
    auto next = match<ops::Add>(op.body.results()[i]);
    if (next && next->x1.is(counters[i]) && constants_.of(next->x2) && of(next->x2).lowest >= 0)
      range.lowest = std::max(range.lowest, of(op.initial[i]).lowest);
    known_[id_of(counters[i])] = {range.lowest, std::max(range.lowest, range.highest)};
  }
}

bool picks_elements(const Node &node) {
  auto is_extreme = [](ReduceKind kind) {
    return kind == ReduceKind::max || kind == ReduceKind::min || kind == ReduceKind::set;
  };
  if (auto op = node.as<ops::Reduce>())
    return is_extreme(op->kind) && to_static(op->x.shape()) && element_count(op->x.shape()) != 0;
  if (auto op = node.as<ops::ScatterUpdate>()) return is_extreme(op->kind);
  return node.def().traits.view || node.is<ops::Take>() || node.is<ops::Concatenate>() ||
         node.is<ops::PadConstant>() || node.is<ops::Where>() || node.is<ops::Tile>();
}

Tensor with_operands(const Node &node, const std::function<Tensor(const Tensor &)> &replace,
                     bool all) {
  OpArgs args = node.args();
  for (size_t i = 0; i < args.operands.size(); ++i)
    for (Tensor &operand : args.operands[i]) {
      if (all || node.def().operands[i].is_data()) operand = replace(operand);
      if (!operand) return {};
    }
  return build(node.graph(), node.def(), args)[0];
}

ValueRange IntegerRanges::lookup(const Tensor &x, int depth) {
  if (auto entry = known_.find(id_of(x)); entry != known_.end()) return entry->second;
  if (x.dtype() == DType::boolean) return {0, 1};
  ValueRange whole = value_range(is_complex(x.dtype()) ? DType::float32 : x.dtype());
  std::optional<ValueRange> range;
  if (std::optional<Array> array = is_integer(x.dtype()) ? constants_.of(x) : std::nullopt) {
    std::vector<double> values = get_elements<double>(*array);
    range = values.empty() ? ValueRange{0, 0}
                           : ValueRange{std::ranges::min(values), std::ranges::max(values)};
  } else if (std::optional<Node> node = producer_of(x);
             node && is_integer(x.dtype()) && depth < max_range_depth) {
    range = node->is<ops::Cond>() ? of_branches(*node, x, depth + 1) : derive(*node, depth + 1);
  }
  if (!range && (x.dtype() == DType::int32 || x.dtype() == DType::int64)) {
    if (bound_ > 0)
      range = {-bound_, bound_};
    else if (has_narrow_ports_ && is_port_or_carried(x))
      range = value_range(DType::int32);
  }
  // A value that overflows its type wraps around.
  return known_[id_of(x)] =
             range && range->lowest >= whole.lowest && range->highest <= whole.highest ? *range
                                                                                       : whole;
}

ValueRange IntegerRanges::of_branches(const Node &branch, const Tensor &result, int depth) {
  std::vector<Tensor> results = branch.results();
  auto number = std::ranges::find(results, id_of(result), id_of) - results.begin();
  ValueRange first = lookup(branch.regions()[0].results()[number], depth);
  return hull(first, lookup(branch.regions()[1].results()[number], depth));
}

std::optional<ValueRange> IntegerRanges::derive(const Node &node, int depth) {
  std::vector<Tensor> x = node.operands();
  auto range = [&](const Tensor &operand) {
    return operand ? lookup(operand, depth) : ValueRange{0, 0};
  };
  auto less = [&](const Tensor &a, const Tensor &zero) {
    return sum_of(range(a), negated(range(zero)));
  };
  if (auto sum = index_from_end(node)) {
    ValueRange index = range(sum->x1);
    double limit = range(match<ops::Less>(x[0]).value().x2).highest;
    return hull(index, sum_of({index.lowest, std::min(index.highest, limit)}, range(sum->x2)));
  }
  if (picks_elements(node)) {
    std::optional<ValueRange> all;
    OpArgs args = node.args();
    for (size_t i = 0; i < args.operands.size(); ++i)
      for (const Tensor &operand :
           node.def().operands[i].is_data() ? args.operands[i] : std::vector<Tensor>())
        all = hull(all.value_or(range(operand)), range(operand));
    return all;
  }
  if (node.is<ops::Astype>())
    return is_float(x[0].dtype()) ? std::nullopt : std::optional(range(x[0]));
  if (node.is<ops::Negative>()) return negated(range(x[0]));
  if (node.is<ops::BitwiseNot>()) return sum_of(negated(range(x[0])), {-1, -1});
  if (node.is<ops::Abs>()) return ValueRange{0, hull(range(x[0]), negated(range(x[0]))).highest};
  if (node.is<ops::Argmax>() || node.is<ops::Argmin>() || node.is<ops::OrderRows>())
    return total_of({1, 1}, element_count(x[0].shape()));
  if (auto op = node.as<ops::Reduce>(); op && op->kind == ReduceKind::sum)
    return total_of(range(op->x), element_count(permute(op->x.shape(), op->axes)));
  if (auto op = node.as<ops::BatchMatmul>())
    return total_of(product_of(range(x[0]), range(x[1])), op->x1.dim(-1));
  if (auto op = node.as<ops::IntegerMatmul>())
    return total_of(product_of(less(op->x1, op->x1_zero_point), less(op->x2, op->x2_zero_point)),
                    op->x1.dim(-1));
  if (auto op = node.as<ops::IntegerConv>(); op && op->weight_layout == "OIHW")
    return total_of(
        product_of(less(op->x, op->x_zero_point), less(op->weights, op->weights_zero_point)),
        element_count(sublist(op->weights.shape(), 1, op->weights.rank())));
  return x.size() == 2 && node.def().traits.elementwise ? of_pair(node, range(x[0]), range(x[1]))
                                                        : std::nullopt;
}

} // namespace sartor::tosa
