// The patterns match simplified primitives, so they do not depend on which exporter wrote the
// model.
#include "passes/passes.h"

#include "graph/rewrite.h"
#include "graph/rules.h"
#include "support/dtype/element.h"

namespace sartor {
namespace {

/// Skips the round trip through a 16-bit float that rounds an op's result. Does not skip a cast
/// that the model asks for, which has a source location of its own.
Tensor unrounded(const Tensor &tensor) {
  auto widening = match<ops::Astype>(tensor);
  std::optional<Node> rounding = widening ? producer_of(widening->x) : std::nullopt;
  if (!rounding || !rounding->is<ops::Astype>() || !is_half_float(widening->x.dtype()))
    return tensor;
  Tensor exact = rounding->operands()[0];
  std::optional<Node> op = producer_of(exact);
  return op && op->source_loc() == rounding->source_loc() && exact.type() == tensor.type() ? exact
                                                                                           : tensor;
}

template <typename Op>
std::optional<Op> result_of(const Tensor &tensor) {
  return match<Op>(unrounded(tensor));
}

/// Returns x if `tensor` is a `kind` reduction of x over the last axis alone, and otherwise null.
Tensor row_reduced(const Tensor &tensor, ReduceKind kind) {
  auto op = result_of<ops::Reduce>(tensor);
  return op && op->kind == kind && op->axes == Ints{op->x.rank() - 1} ? op->x : Tensor();
}

/// Returns x if `tensor` is the mean of x over the last axis, and otherwise null.
Tensor row_averaged(const Tensor &tensor) {
  auto op = result_of<ops::Divide>(tensor);
  Tensor x = op ? row_reduced(op->x1, ReduceKind::sum) : Tensor();
  if (!x || !x.dim(-1).is_constant() || tensor.rank() != x.rank()) return {};
  return float_scalar(op->x2) == static_cast<double>(x.dim(-1).value()) ? x : Tensor();
}

struct Quotient {
  Tensor dividend, divisor;
};

/// a / b, or a * (1 / b) in either order.
std::optional<Quotient> as_quotient(const Node &node) {
  if (auto op = node.as<ops::Divide>()) return Quotient{op->x1, op->x2};
  if (auto op = node.as<ops::Multiply>())
    for (const auto &[a, b] : {std::pair{op->x1, op->x2}, {op->x2, op->x1}})
      if (auto inverse = result_of<ops::Divide>(b); inverse && float_scalar(inverse->x1) == 1)
        return Quotient{a, inverse->x2};
  return std::nullopt;
}

/// x / sqrt(mean(x^2) + epsilon), which is a layer norm if x is centred, and otherwise an RMS norm.
Tensor as_row_norm(const Quotient &quotient) {
  const Tensor &x = quotient.dividend;
  auto difference = result_of<ops::Subtract>(x);
  bool is_centred = difference && row_averaged(difference->x2).is(difference->x1);
  auto root = result_of<ops::Sqrt>(quotient.divisor);
  auto shifted = root ? result_of<ops::Add>(root->x) : std::nullopt;
  if (!shifted) return {};
  for (const auto &[variance, shift] :
       {std::pair{shifted->x1, shifted->x2}, {shifted->x2, shifted->x1}}) {
    Tensor squares = row_averaged(variance);
    auto square = squares ? result_of<ops::Multiply>(squares) : std::nullopt;
    std::optional<double> epsilon = float_scalar(shift);
    if (!square || !epsilon || !square->x1.is(x) || !square->x2.is(x)) continue;
    return difference && is_centred ? layer_norm_core(difference->x1, *epsilon)
                                    : rms_norm_core(x, *epsilon);
  }
  return {};
}

struct SoftmaxOf {
  Tensor x;
  int64_t axis;
};

/// exp(x - max(x)) / sum(exp(x - max(x))), along one axis.
std::optional<SoftmaxOf> as_softmax(const Quotient &quotient) {
  auto power = result_of<ops::Exp>(quotient.dividend);
  auto shifted = power ? result_of<ops::Subtract>(power->x) : std::nullopt;
  auto largest = shifted ? result_of<ops::Reduce>(shifted->x2) : std::nullopt;
  auto total = result_of<ops::Reduce>(quotient.divisor);
  if (!shifted || !largest || !total || largest->kind != ReduceKind::max ||
      total->kind != ReduceKind::sum || !largest->x.is(shifted->x1) ||
      !total->x.is(quotient.dividend) || total->axes.size() != 1 || largest->axes != total->axes)
    return std::nullopt;
  return SoftmaxOf{shifted->x1, total->axes[0]};
}

/// Written as primitives, log softmax would round a log-probability near 0 to 0.
Tensor as_log_softmax(const Node &node) {
  auto op = node.as<ops::Subtract>();
  auto logarithm = op ? result_of<ops::Log>(op->x2) : std::nullopt;
  auto total = logarithm ? result_of<ops::Reduce>(logarithm->x) : std::nullopt;
  auto power =
      total && total->kind == ReduceKind::sum ? result_of<ops::Exp>(total->x) : std::nullopt;
  if (!op || !total || !power || !power->x.is(op->x1) || total->axes.size() != 1) return {};
  auto shifted = result_of<ops::Subtract>(op->x1);
  auto largest = shifted ? result_of<ops::Reduce>(shifted->x2) : std::nullopt;
  bool is_shifted = largest && largest->kind == ReduceKind::max && largest->axes == total->axes &&
                    largest->x.is(shifted->x1);
  return is_shifted ? log_softmax(shifted->x1, total->axes[0]) : Tensor();
}

/// A probability may underflow, or be flushed to zero by a GPU, while its logarithm is
/// representable.
Tensor log_of_softmax(const Node &node) {
  auto op = node.as<ops::Log>();
  if (!op) return {};
  if (auto inner = result_of<ops::Softmax>(op->x)) return log_softmax(inner->x, inner->axis);
  std::optional<Node> source = producer_of(unrounded(op->x));
  std::optional<Quotient> quotient = source ? as_quotient(*source) : std::nullopt;
  std::optional<SoftmaxOf> inner = quotient ? as_softmax(*quotient) : std::nullopt;
  return inner ? log_softmax(inner->x, inner->axis) : Tensor();
}

/// Turns the division in GELU's erf(x / sqrt(2)) into a multiplication. Other divisions stay, since
/// their last bit may decide a floor or a comparison.
Tensor erf_without_division(const Node &node) {
  auto op = node.as<ops::Erf>();
  auto scaled = op ? match<ops::Divide>(op->x) : std::nullopt;
  std::optional<double> divisor = scaled ? float_scalar(scaled->x2) : std::nullopt;
  if (!scaled || !divisor || !(*divisor > 0.5 && *divisor < 2)) return {};
  return erf(scaled->x1 * (1 / *divisor));
}

/// x^3 as two multiplications, as in the tanh approximation of GELU.
Tensor cube_by_products(const Node &node) {
  auto op = node.as<ops::RealPower>();
  return op && float_scalar(op->x2) == 3 ? op->x1 * op->x1 * op->x1 : Tensor();
}

} // namespace

void recognize(const Graph &graph) {
  rewrite(graph, [](const Node &node) -> Replacement {
    Tensor found = erf_without_division(node);
    if (!found) found = cube_by_products(node);
    if (!found) found = as_log_softmax(node);
    if (!found) found = log_of_softmax(node);
    if (std::optional<Quotient> quotient = as_quotient(node)) {
      found = as_row_norm(*quotient);
      // Only a softmax along the last axis has a kernel.
      if (auto op = as_softmax(*quotient); op && op->axis == op->x.rank() - 1)
        found = softmax(op->x);
    }
    return found && found.type() == node.result().type() ? Replacement(found) : Replacement();
  });
}

} // namespace sartor
