#include "import/onnx/precision.h"
#include "import/onnx/rules.h"

namespace sartor::onnx {
namespace {

/// The losses of the labels of input 1, from log-probabilities of [batch, classes, ...].
Tensor likelihood_loss(Node &n, const Tensor &log_probabilities) {
  DType dtype = n.input(0).dtype();
  std::string reduction = n.text("reduction", "mean");
  expect_choice("reduction", reduction, {"none", "sum", "mean"});
  Shape samples = log_probabilities.shape();
  samples.erase(samples.begin() + 1);
  Tensor labels = n.input(1);
  if (!is_integer(labels.dtype())) fail("the labels must be integers, got ", labels.type());
  labels = converted(in_context("the labels", [&] { return ensure_shape(labels, samples); }),
                     DType::int64);

  // An ignored label may lie outside the classes, and its probability may be 0.
  Tensor is_ignored =
      n.has("ignore_index") ? equal(labels, n.attribute<int64_t>("ignore_index")) : Tensor();
  auto unless_ignored = [&](const Tensor &x) { return is_ignored ? where(is_ignored, 0, x) : x; };
  Tensor classes = unless_ignored(labels);
  Tensor losses = -reshape(take_along_axis(log_probabilities, expand_dims(classes, 1), 1), samples);
  Tensor weights = broadcast_to(scalar_like(losses, 1), samples);
  if (Tensor given = n.optional_input(2)) {
    Tensor by_class = in_context("the weights", [&] {
      return ensure_shape(ensure_dtype(given, dtype), {log_probabilities.dim(1)});
    });
    weights = take(in_working_type(by_class), classes, 0);
    losses = losses * weights;
  }
  losses = unless_ignored(losses);
  if (reduction != "none") losses = sum(losses);
  if (reduction == "mean") losses = losses / sum(unless_ignored(weights));
  return converted(losses, dtype);
}

Tensor class_scores(Node &n) {
  Tensor x = n.input(0);
  if (x.rank() < 2 || !is_float(x.dtype()))
    fail("input 0 must be floats of rank 2 or more, got ", x.type());
  return in_working_type(x);
}

Results cross_entropy(Node &n) {
  Tensor log_probabilities = log_softmax(class_scores(n), 1);
  return std::vector{likelihood_loss(n, log_probabilities),
                     converted(log_probabilities, n.input(0).dtype())};
}

} // namespace

std::vector<Rule> loss_rules() {
  return {
      {"NegativeLogLikelihoodLoss", 12,
       [](Node &n) -> Results { return likelihood_loss(n, class_scores(n)); }},
      {"SoftmaxCrossEntropyLoss", 12, cross_entropy},
  };
}

} // namespace sartor::onnx
