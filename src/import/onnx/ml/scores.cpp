#include "import/onnx/ml/scores.h"

#include "support/dtype/element.h"

#include <numbers>

namespace sartor::onnx {
namespace {

/// The normal quantile, by Winitzki's approximation of the inverse error function, which both ONNX
/// Runtime and ONNX's reference use.
Tensor probit(const Tensor &probability) {
  constexpr double a = 0.147;
  Tensor x = probability * 2 - 1;
  Tensor logarithm = log1p(-square(x));
  Tensor centre = logarithm * 0.5 + 2 / (std::numbers::pi * a);
  Tensor rest = logarithm / -a;
  Tensor root = sqrt(square(centre) + rest);
  // Both forms equal root - centre, which would suffer cancellation near a probability of one half.
  Tensor near_half = rest / (root + centre);
  Tensor in_tail = root - centre;
  Tensor magnitude = sqrt(where(greater(centre, 0), near_half, in_tail) * 2);
  Tensor is_negative = less(x, 0);
  return where(is_negative, -magnitude, magnitude);
}

/// A softmax over the scores that are not zero.
Tensor softmax_of_nonzero(const Tensor &scores) {
  Tensor is_zero = less_equal(abs(scores), 1e-7);
  return softmax(where(is_zero, -std::numeric_limits<double>::infinity(), scores), -1);
}

} // namespace

Reals real_list(Node &n, const std::string &name) {
  Reals values = n.has(name) ? n.attribute<Reals>(name) : Reals();
  if (!n.has(name + "_as_tensor")) return values;
  auto tensor = n.attribute<Array>(name + "_as_tensor");
  return tensor.size() == 0 ? values : get_elements<double>(tensor);
}

Tensor real_table(Node &n, std::string_view name, const Reals &values, const Ints &shape,
                  DType dtype) {
  if (std::ssize(values) != element_count(shape))
    fail(name, " must have ", element_count(shape), " entries, got ", values.size());
  return constant(n.graph, converted(Array::from(values, shape), dtype));
}

Tensor feature_rows(Node &n, DType dtype) {
  Tensor x = n.input(0);
  if (x.rank() != 1 && x.rank() != 2) fail("the features must have rank 1 or 2, got ", x.type());
  return astype(x.rank() == 1 ? expand_dims(x, 0) : x, dtype);
}

std::string post_transform_of(Node &n) {
  std::string transform = n.text("post_transform", "NONE");
  expect_choice("post_transform", transform,
                {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"});
  return transform;
}

Tensor transformed_scores(const Tensor &scores, const std::string &transform) {
  if (transform == "PROBIT") return probit(scores);
  if (transform == "NONE" || scores.dim(1) == 1) return scores;
  if (transform == "LOGISTIC") return sigmoid(scores);
  return transform == "SOFTMAX" ? softmax(scores, -1) : softmax_of_nonzero(scores);
}

Tensor two_class_scores(const Tensor &score, const std::string &transform, bool is_probability) {
  bool is_logistic = transform == "LOGISTIC";
  Tensor pair = concatenate({is_probability && !is_logistic ? 1 - score : -score, score}, 1);
  return is_logistic || transform == "PROBIT" ? transformed_scores(pair, transform) : pair;
}

Ints class_labels(Node &n, std::string_view name) {
  Ints labels = n.list(name);
  if (labels.empty()) fail("expected ", name, " or classlabels_strings, got neither");
  return labels;
}

Tensor label_at(const Ints &labels, const Tensor &positions) {
  return take(Array::from(labels), astype(positions, DType::int64), 0);
}

} // namespace sartor::onnx
