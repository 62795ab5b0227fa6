// Matches, from the last op back:
//
//   matmul(query, keys) -> scales -> soft cap -> mask -> softmax -> NaN guard -> matmul(., values)
//
// All but the softmax and the matmuls may be absent. Between any two, a reshape may regroup the
// batch axes.
#include "passes/passes.h"

#include "graph/rules.h"
#include "passes/canonicalize/constants.h"
#include "passes/fusion/views.h"
#include "support/dtype/element.h"

#include <cmath>

namespace sartor {
namespace {

Shape last_two_axes(const Tensor &x) { return {x.dim(-2), x.dim(-1)}; }

/// Returns x if `condition` is isnan(x) as primitives, and otherwise null.
Tensor tested_for_nan(const Tensor &condition) {
  auto negation = match<ops::Equal>(condition);
  auto test = negation ? match<ops::Equal>(negation->x1) : std::nullopt;
  auto other = negation ? match<ops::Constant>(negation->x2) : std::nullopt;
  bool matches = test && other && other->value.size() == 1 && !get_element<bool>(other->value, 0) &&
                 test->x1.is(test->x2) && has_one_use(condition) && has_one_use(negation->x1);
  return matches ? test->x1 : Tensor();
}

class AttentionMatcher {
public:
  explicit AttentionMatcher(const ops::BatchMatmul &mix) : mix_(mix), cursor_(mix.x1) {}

  /// The `attention_core` that computes the matmul, up to a reshape, or null.
  Tensor build() {
    if (!has_one_use(cursor_)) return {};
    skip_reshapes();
    bool has_guard = skip_nan_guard();
    auto softmax = match<ops::Softmax>(cursor_);
    if (!softmax || normalize_axis(softmax->axis, cursor_.rank()) != cursor_.rank() - 1 ||
        !step_to(softmax->x))
      return {};
    skip_mask();
    double scale = skip_scales(), softcap = 0;
    if (auto op = match<ops::Tanh>(cursor_); op && scale > 0 && step_to(op->x)) {
      softcap = scale;
      scale *= skip_scales();
    }
    auto scores = match<ops::BatchMatmul>(cursor_);
    // Constant operands are faster packed, as any matmul's weights are.
    if (!scores || !std::isnormal(static_cast<float>(scale)) || is_weights(scores->x2) ||
        is_weights(mix_.x2))
      return {};
    choose_batch();
    std::array operands{in_batch(scores->x1, cursor_), in_batch(scores->x2, cursor_),
                        in_batch(mix_.x2, mix_.x1), regrouped_mask()};
    if (!operands[0] || !operands[1] || !operands[2] || (mask_ && !operands[3])) return {};
    return attention_core(operands[0], transpose_matrices(operands[1]), operands[2], operands[3],
                          {}, {}, false, scale, softcap, -1, -1, has_guard ? "nan" : "none");
  }

private:
  static bool is_weights(const Tensor &x) {
    return is_constant(x) || match<ops::DequantizeLoad>(Viewed(x).source);
  }

  /// Moves back to `x`, an operand of the op at the cursor, if nothing else uses or broadcasts it.
  bool step_to(const Tensor &x) {
    if (!has_one_use(x) || x.shape() != cursor_.shape()) return false;
    cursor_ = x;
    skip_reshapes();
    return true;
  }

  void skip_reshapes() {
    auto op = match<ops::Reshape>(cursor_);
    if (op && has_one_use(op->x) && op->x.rank() >= 2 &&
        last_two_axes(op->x) == last_two_axes(cursor_))
      cursor_ = op->x;
  }

  bool skip_nan_guard() {
    std::optional<Node> node = producer_of(cursor_);
    if (!node || !node->is<ops::Where>()) return false;
    std::vector<Tensor> x = node->operands();
    Tensor tested = tested_for_nan(x[0]);
    constexpr size_t uses_by_guard = 3;
    if (!tested || !tested.is(x[2]) || float_scalar(x[1]) != 0 ||
        users_of(tested).size() != uses_by_guard || tested.shape() != cursor_.shape())
      return false;
    cursor_ = tested;
    skip_reshapes();
    return true;
  }

  /// Whether `x` is a matmul's result, at most scaled and capped.
  static bool is_scores(Tensor x) {
    for (std::optional<Node> node = producer_of(x); node; node = producer_of(x)) {
      if (!node->is<ops::Multiply>() && !node->is<ops::Tanh>() && !node->is<ops::Reshape>())
        return node->is<ops::BatchMatmul>();
      x = node->operands()[float_scalar(node->operands()[0]) ? node->operands().size() - 1 : 0];
    }
    return false;
  }

  void skip_mask() {
    std::optional<Node> node = producer_of(cursor_);
    if (!node || (!node->is<ops::Add>() && !node->is<ops::Where>())) return;
    Tensor masked = cursor_;
    std::vector<Tensor> x = node->operands();
    Tensor first = x.end()[-2], second = x.back();
    bool is_swapped = !is_scores(first) || first.shape() != masked.shape();
    if (is_swapped) std::swap(first, second);
    bool hides = float_scalar(second) == -std::numeric_limits<double>::infinity();
    if ((node->is<ops::Where>() && !hides) || !step_to(first)) return;
    masked_ = masked;
    mask_ = node->is<ops::Add>() ? second : x[0];
    is_mask_inverted_ = node->is<ops::Where>() && is_swapped;
  }

  /// Returns the product of the scales.
  double skip_scales() {
    double scale = 1;
    while (auto op = match<ops::Multiply>(cursor_)) {
      if (float_scalar(op->x1)) std::swap(op->x1, op->x2);
      std::optional<double> factor = float_scalar(op->x2);
      if (!factor || !step_to(op->x1)) break;
      scale *= *factor;
    }
    return scale;
  }

  /// Takes the finest grouping of the batch axes, since strides can always split an axis. The last
  /// of them stands for the heads, of which the op requires at least one.
  void choose_batch() {
    for (const Tensor &scores : {cursor_, masked_, mix_.x1})
      if (scores && scores.rank() - 2 > std::ssize(batch_)) batch_ = matrix_batch(scores.shape());
    if (batch_.empty() || !batch_.back().is_constant() || batch_.back() == 0)
      batch_.emplace_back(1);
  }

  /// Broadcasts `x` to the batch axes of `scores` and to `matrix`, and regroups them as `batch_`.
  /// Null if that would take a copy.
  Tensor in_batch(const Tensor &x, const Tensor &scores, const Shape &matrix) const {
    Shape whole = joined(matrix_batch(scores.shape()), matrix);
    Tensor regrouped = reshape(broadcast_to(x, whole), joined(batch_, matrix));
    return Viewed(x).strides() && !Viewed(regrouped).strides() ? Tensor() : regrouped;
  }
  Tensor in_batch(const Tensor &x, const Tensor &scores) const {
    return in_batch(x, scores, last_two_axes(x));
  }

  Tensor regrouped_mask() const {
    if (!mask_) return {};
    Tensor mask = is_mask_inverted_ ? equal(mask_, false) : mask_;
    return in_batch(mask, masked_, last_two_axes(masked_));
  }

  const ops::BatchMatmul &mix_;
  /// The scores or attention weights that the match has reached.
  Tensor cursor_;
  /// The mask, and the result of the op that applies it.
  Tensor mask_, masked_;
  bool is_mask_inverted_ = false;
  Shape batch_;
};

} // namespace

void recognize_attention(const Graph &graph, const std::function<bool(const Node &)> &keep) {
  bool has_changed = false;
  rewrite(graph, [&](const Node &node) -> Replacement {
    auto op = node.as<ops::BatchMatmul>();
    if (!op || matrix_batch(op->x1.shape()) != matrix_batch(node.result().shape())) return {};
    Tensor attention = AttentionMatcher(*op).build();
    std::optional<Node> core = attention ? producer_of(attention) : std::nullopt;
    if (!core || !keep(*core)) return {};
    has_changed = true;
    return reshape(attention, node.result().shape());
  });
  if (has_changed) simplify(graph);
}

} // namespace sartor
