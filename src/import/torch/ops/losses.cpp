// Losses.
#include "import/torch/rules.h"

#include <numbers>

namespace sartor::torch {
namespace {

std::string reduction_of(Call &n) {
  constexpr std::array names{"none", "mean", "sum"};
  int64_t code = n.integer("reduction", 1);
  if (code < 0 || code >= std::ssize(names)) fail("reduction must be 0, 1 or 2, got ", code);
  return names[code];
}

/// A mean divides by `total_weight`, if there is one.
Tensor reduced_loss(Call &n, const Tensor &losses, const Tensor &total_weight = {}) {
  std::string reduction = reduction_of(n);
  if (reduction == "none") return losses;
  if (reduction == "sum") return sum(losses);
  return total_weight ? sum(losses) / total_weight : mean(losses);
}

/// For a loss that is a function of each prediction and its target.
template <Tensor (*Loss)(Call &, const Tensor &x, const Tensor &target)>
Results pointwise_loss(Call &n) {
  Tensor x = n.operand(n.has("input") ? "input" : "self"), losses = Loss(n, x, n.operand("target"));
  return reduced_loss(n, n.has("weight") ? losses * n.operand("weight") : losses);
}

Tensor l1_term(Call &, const Tensor &x, const Tensor &target) { return abs(x - target); }
Tensor mse_term(Call &, const Tensor &x, const Tensor &target) { return square(x - target); }
Tensor soft_margin_term(Call &, const Tensor &x, const Tensor &target) {
  return softplus(-x * target);
}

/// Quadratic up to `limit`, and then of slope 1.
Tensor smoothed_error(const Tensor &error, double limit) {
  if (limit == 0) return error;
  Tensor near = square(error) * (0.5 / limit), far = error - limit / 2;
  return where(less(error, limit), near, far);
}

Tensor smooth_l1_term(Call &n, const Tensor &x, const Tensor &target) {
  return smoothed_error(abs(x - target), n.real("beta", 1));
}

Tensor huber_term(Call &n, const Tensor &x, const Tensor &target) {
  return smoothed_error(abs(x - target), n.real("delta", 1)) * n.real("delta", 1);
}

Tensor binary_term(Call &, const Tensor &x, const Tensor &target) {
  // PyTorch keeps the loss finite so.
  constexpr double min_log = -100;
  Tensor log_false = maximum(log1p(-x), min_log), if_false = (target - 1) * log_false;
  return if_false - target * maximum(log(x), min_log);
}

Tensor binary_logits_term(Call &n, const Tensor &x, const Tensor &target) {
  Tensor if_true = softplus(-x);
  if (n.has("pos_weight")) if_true = if_true * ((n.operand("pos_weight") - 1) * target + 1);
  return (1 - target) * x + if_true;
}

Tensor kl_term(Call &n, const Tensor &x, const Tensor &target) {
  bool is_log = n.flag("log_target");
  Tensor first = is_log ? exp(target) : times_logarithm(target, target, log(target));
  return is_log ? first * (target - x) : first - target * x;
}

Tensor hinge_term(Call &n, const Tensor &x, const Tensor &target) {
  Tensor far = relu(n.real("margin", 1) - x);
  far = where(equal(target, 1), 0, far);
  return far + where(equal(target, -1), 0, x);
}

Tensor poisson_term(Call &n, const Tensor &x, const Tensor &target) {
  double epsilon = n.real("eps");
  bool is_log = n.flag("log_input");
  Tensor product = target * (is_log ? x : log(x + epsilon)), loss = (is_log ? exp(x) : x) - product;
  if (!n.flag("full")) return loss;
  Tensor stirling = log(target * (2 * std::numbers::pi)) / 2;
  stirling = stirling + target * (log(target) - 1);
  return loss + where(less_equal(target, 1), 0, stirling);
}

Results import_margin_ranking_loss(Call &n) {
  Tensor first = n.operand("input1"), difference = first - n.operand("input2");
  return reduced_loss(n, relu(n.real("margin", 0) - n.operand("target") * difference));
}

Results import_cosine_embedding_loss(Call &n) {
  Tensor x = n.operand("input1"), y = n.operand("input2"), target = n.operand("target");
  Tensor squares = sum(square(x), -1) + 1e-12, norms = sqrt(squares * (sum(square(y), -1) + 1e-12));
  Tensor cosine = sum(x * y, -1) / norms, unlike = relu(cosine - n.real("margin", 0)),
         like = 1 - cosine;
  unlike = where(equal(target, -1), unlike, 0);
  return reduced_loss(n, where(equal(target, 1), like, unlike));
}

Results import_triplet_margin_loss(Call &n) {
  auto distance = [&](const char *from, const char *to) {
    Tensor x = n.operand(from);
    return p_norm(x - n.operand(to) + n.real("eps", 1e-6), n.real("p", 2), -1);
  };
  Tensor near = distance("anchor", "positive"), far = distance("anchor", "negative");
  if (n.flag("swap")) far = minimum(far, distance("positive", "negative"));
  return reduced_loss(n, relu(near - far + n.real("margin", 1)));
}

int64_t class_axis(const Tensor &x) { return x.rank() > 1 ? 1 : 0; }

/// The class numbers of a batch, and how much each counts.
struct ClassLabels {
  ClassLabels(Call &n, const Tensor &x) : axis(class_axis(x)) {
    Shape shape = x.shape();
    shape.erase(shape.begin() + axis);
    Tensor target = reshape(n.converted("target", DType::int64), shape);
    is_ignored = equal(target, n.size("ignore_index", -100));
    // A negative label must fail the run, and not count from the end.
    index = where(is_ignored, 0, where(less(target, 0), x.dim(axis), target));
    weights =
        unless_ignored(n.has("weight") ? take(n.operand("weight"), index, 0) : scalar_like(x, 1));
  }

  Tensor unless_ignored(const Tensor &values) const { return where(is_ignored, 0, values); }
  Tensor losses(const Tensor &log_probabilities) const {
    Tensor picked =
        squeeze(take_along_axis(log_probabilities, expand_dims(index, axis), axis), axis);
    return unless_ignored(-picked * weights);
  }

  int64_t axis;
  Tensor is_ignored, index, weights;
};

/// The second result is the total weight, or 0 for a batch that is not reduced.
Results import_nll_loss(Call &n) {
  Tensor x = n.operand();
  ClassLabels labels(n, x);
  Tensor total =
      reduction_of(n) == "none" && x.rank() > 1 ? scalar_like(x, 0) : sum(labels.weights);
  return Tensors{reduced_loss(n, labels.losses(x), total), total};
}

Results import_multi_margin_loss(Call &n) {
  Tensor x = n.input().rank() == 0 ? reshape(n.operand(), {1}) : n.operand();
  ClassLabels labels(n, x);
  Tensor index = expand_dims(labels.index, -1), chosen = take_along_axis(x, index);
  Tensor margins = power(relu(x - chosen + n.real("margin", 1)), n.real("p", 1));
  margins = where(equal(iota(n.graph, x.dim(-1)), index), 0, margins);
  Tensor losses = mean(margins, -1) * labels.weights;
  return reduced_loss(n, n.result_meta().sizes.empty() && x.rank() == 1 ? losses
                                                                        : reshape(losses, {-1}));
}

Results import_cross_entropy_loss(Call &n) {
  Tensor x = n.operand(), target = n.input("target");
  int64_t axis = class_axis(x), ignored = n.integer("ignore_index", -100);
  double smoothing = n.real("label_smoothing", 0);
  if (!n.has("weight")) {
    target = is_float(target.dtype()) ? n.operand("target") : n.converted("target", DType::int64);
    if (x.rank() == 1 && !is_float(target.dtype())) target = reshape(target, {});
    return softmax_cross_entropy(x, target, {axis, reduction_of(n), smoothing, ignored});
  }
  Tensor logarithms = log_softmax(x, axis);
  Tensor weighted =
      logarithms * reshape(n.operand("weight"), joined(Shape{-1}, Shape(x.rank() - 1 - axis, 1)));
  Tensor uniform = mean(weighted, axis) * -smoothing;
  if (is_float(target.dtype())) {
    Tensor losses = sum(weighted * n.operand("target"), axis) * (smoothing - 1);
    return reduced_loss(n, smoothing == 0 ? losses : losses + uniform);
  }
  ClassLabels labels(n, x);
  Tensor losses = labels.losses(logarithms) * (1 - smoothing);
  if (smoothing != 0) losses = losses + labels.unless_ignored(uniform);
  return reduced_loss(n, losses, sum(labels.weights));
}

} // namespace

std::vector<Rule> loss_rules() {
  return {
      {"aten.binary_cross_entropy", pointwise_loss<binary_term>},
      {"aten.binary_cross_entropy_with_logits", pointwise_loss<binary_logits_term>},
      {"aten.cosine_embedding_loss", import_cosine_embedding_loss},
      {"aten.cross_entropy_loss", import_cross_entropy_loss},
      {"aten.hinge_embedding_loss", pointwise_loss<hinge_term>},
      {"aten.huber_loss", pointwise_loss<huber_term>},
      {"aten.kl_div", pointwise_loss<kl_term>},
      {"aten.l1_loss", pointwise_loss<l1_term>},
      {"aten.margin_ranking_loss", import_margin_ranking_loss},
      {"aten.mse_loss", pointwise_loss<mse_term>},
      {"aten.multi_margin_loss", import_multi_margin_loss},
      {"aten.nll_loss", import_nll_loss},
      {"aten.nll_loss2d", import_nll_loss},
      {"aten.nll_loss2d_forward", import_nll_loss},
      {"aten.nll_loss_forward", import_nll_loss},
      {"aten.nll_loss_nd", import_nll_loss},
      {"aten.poisson_nll_loss", pointwise_loss<poisson_term>},
      {"aten.smooth_l1_loss", pointwise_loss<smooth_l1_term>},
      {"aten.soft_margin_loss", pointwise_loss<soft_margin_term>},
      {"aten.triplet_margin_loss", import_triplet_margin_loss},
  };
}

} // namespace sartor::torch
