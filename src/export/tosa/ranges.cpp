#include "export/tosa/ranges.h"

#include "graph/rules.h"

namespace sartor::tosa {
namespace {

constexpr int most_range_depth = 64;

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

/// Of up to `count` terms.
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

} // namespace

bool picks_elements(const Node &node) {
  auto is_extreme = [](const std::string &kind) {
    return kind == "max" || kind == "min" || kind == "set";
  };
  if (auto op = node.as<ops::Reduce>())
    return is_extreme(op->kind) && to_static(op->x.shape()) && element_count(op->x.shape()) != 0;
  if (auto op = node.as<ops::Deposit>()) return is_extreme(op->kind);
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
             node && is_integer(x.dtype()) && depth < most_range_depth) {
    range = derive(*node, depth + 1);
  }
  if (!range && (x.dtype() == DType::int32 || x.dtype() == DType::int64))
    range = {std::max(whole.lowest, -unknown_), std::min(whole.highest, unknown_)};
  // What leaves its type wraps.
  return known_[id_of(x)] =
             range && range->lowest >= whole.lowest && range->highest <= whole.highest ? *range
                                                                                       : whole;
}

std::optional<ValueRange> IntegerRanges::derive(const Node &node, int depth) {
  std::vector<Tensor> x = node.operands();
  auto range = [&](const Tensor &operand) {
    return operand ? lookup(operand, depth) : ValueRange{0, 0};
  };
  auto less = [&](const Tensor &a, const Tensor &zero) {
    return sum_of(range(a), negated(range(zero)));
  };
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
  if (auto op = node.as<ops::Reduce>(); op && op->kind == "sum")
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
