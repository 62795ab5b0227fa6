#include "graph/gradients.h"
#include "graph/spatial/geometry.h"
#include "sartor/sizes.h"

namespace sartor::ops {
namespace {

TensorType loss_type(const TensorType &each, const std::string &reduction) {
  expect_choice("reduction", reduction, {"mean", "sum", "none"});
  return reduction == "none" ? each : TensorType{each.dtype, {}};
}

Tensor reduced_loss(const Tensor &each, const std::string &reduction) {
  return reduction == "none" ? each : reduction == "sum" ? sum(each) : mean(each);
}

/// Unlike an index, a label does not count from the end.
void require_classes(const Tensor &labels, const Dim &classes) {
  Shape ends = bind_sizes(stack({minimum(min(labels), 0), maximum(max(labels), -1)}), true);
  Graph graph = graph_of(labels);
  add_check(graph, {Relation::at_most, 0, ends[0], "labels must be {} or more, got {}"});
  add_check(graph, {Relation::at_most, ends[1], classes - 1, "the label {} must be {} at most"});
}

} // namespace

std::vector<TensorType> Differentiate::infer() const {
  if (!y.type().is_tensor() || is_complex(y.dtype()))
    fail("y must be a tensor of real numbers, got ", y.type());
  if (dy && !dy.type().is_tensor()) fail("dy must be a tensor, got ", dy.type());
  if (dy && dy.type().is_ranked() && y.type().is_ranked())
    require_broadcasts_to(dy.shape(), y.shape());
  for (const Tensor &x : xs)
    if (!x.type().is_tensor() || !carries_gradient(x))
      fail("each of xs must be a tensor of floats or complex numbers, got ", x.type());
  expect_differentiable(y, xs);
  return types_of(xs);
}

Tensor StopGradient::decompose() const { return x; }

TensorType Reroute::infer() const {
  expect_types("the path", {path}, {value});
  return value.type();
}
Tensor Reroute::decompose() const { return value; }
Reroute::Gradients Reroute::gradient(const Tensor &, const Tensor &dy) const {
  return {.path = dy};
}

TensorType SoftmaxCrossEntropy::infer() const {
  TensorType each = Sum{logits, axis, false}.infer();
  if (!(label_smoothing >= 0 && label_smoothing <= 1))
    fail("label_smoothing must be from 0 to 1, got ", label_smoothing);
  if (!is_integer(labels.dtype()) && labels.dtype() != logits.dtype())
    fail("labels must hold integers or ", logits.dtype(), ", got ", labels.type());
  expect_shape("labels", labels, is_integer(labels.dtype()) ? each.shape : logits.shape());
  return loss_type(each, reduction);
}
Tensor SoftmaxCrossEntropy::decompose() const {
  Tensor logs = log_softmax(logits, axis);
  auto smoothed = [&](const Tensor &own) {
    if (label_smoothing == 0) return -own;
    Tensor share = own * (label_smoothing - 1);
    return share - mean(logs, axis) * label_smoothing;
  };
  if (!is_integer(labels.dtype())) {
    Tensor shares = reshape(labels, logits.shape());
    Tensor terms = weighted(logs, shares, equal(shares, 0));
    return reduced_loss(smoothed(sum(terms, axis)), reduction);
  }
  Tensor given = reshape(astype(labels, DType::int64), Sum{logits, axis, false}.infer().shape);
  Tensor counts = not_equal(given, ignore_index);
  Tensor classes = where(counts, given, 0);
  require_classes(classes, logits.dim(axis));
  Tensor picked = squeeze(take_along_axis(logs, expand_dims(classes, axis), axis), axis);
  Tensor each = where(counts, smoothed(picked), 0);
  if (reduction != "mean") return reduced_loss(each, reduction);
  Tensor total = sum(each);
  return total / sum(astype(counts, logits.dtype()));
}

TensorType SquaredError::infer() const {
  // Broadcasting [n, 1] against [n] would give a loss that looks right and is not.
  expect_shape("targets", targets, predictions.shape());
  return loss_type(predictions.type(), reduction);
}
Tensor SquaredError::decompose() const {
  return reduced_loss(square(predictions - reshape(targets, predictions.shape())), reduction);
}

std::vector<TensorType> ClipByGlobalNorm::infer() const {
  if (arrays.empty()) fail("expected at least one tensor, got none");
  if (!(max_norm > 0)) fail("max_norm must be above 0, got ", max_norm);
  return types_of(arrays);
}
std::vector<Tensor> ClipByGlobalNorm::decompose() const {
  // In float64, since it is the largest gradients that need clipping.
  Tensor total;
  for (const Tensor &array : arrays) {
    Tensor squares = square(astype(array, DType::float64));
    // Sum each row first: rows can be divided among threads, but a single sum cannot.
    Tensor own = sum(array.rank() > 1 ? sum(flatten_from(squares, 1), 1) : squares);
    total = total ? total + own : own;
  }
  Tensor factor = astype(minimum(max_norm / (norm_from(total, 2) + 1e-6), 1), arrays[0].dtype());
  std::vector<Tensor> clipped = arrays;
  for (Tensor &array : clipped) array = array * factor;
  return clipped;
}

TensorType SumOverRanks::infer() const { return x.type(); }
SumOverRanks::Gradients SumOverRanks::gradient(const Tensor &, const Tensor &dy) const {
  return {sum_over_ranks(dy)};
}

TensorType AllReduce::infer() const {
  expect_choice("reduction", reduction, {"sum", "mean"});
  if (reduction == "mean" && !is_float(x.dtype())) fail("a mean needs floats, got ", x.type());
  return x.type();
}
Tensor AllReduce::decompose() const {
  Tensor total = sum_over_ranks(x);
  return reduction == "sum" ? total : total / sum_over_ranks(scalar_like(x, 1));
}

} // namespace sartor::ops
