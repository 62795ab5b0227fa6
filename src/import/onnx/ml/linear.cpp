// The linear models and support vector machines of ai.onnx.ml.
#include "import/onnx/ml/scores.h"

#include "support/integer.h"

namespace sartor::onnx {
namespace {

/// The attribute as a matrix with `rows` rows.
Tensor attribute_matrix(Node &n, const std::string &name, int64_t rows) {
  auto values = n.attribute<Reals>(name);
  if (rows < 1 || std::ssize(values) % rows != 0)
    fail("the length of ", name, " must be a multiple of ", rows, " rows, got ", values.size());
  return real_table(n, name, values, {rows, std::ssize(values) / rows});
}

Tensor times_coefficients(Node &n, int64_t rows) {
  Tensor weights = transpose(attribute_matrix(n, "coefficients", rows));
  return matmul(feature_rows(n), weights);
}

Tensor linear_scores(Node &n, int64_t columns) {
  Tensor scores = times_coefficients(n, columns);
  Reals intercepts = real_list(n, "intercepts");
  return intercepts.empty() ? scores : scores + real_table(n, "intercepts", intercepts, {columns});
}

Results linear_regressor(Node &n) {
  return transformed_scores(linear_scores(n, n.integer("targets", 1)), post_transform_of(n));
}

Results linear_classifier(Node &n) {
  n.ignore("multi_class"); // It says how the model was trained.
  Ints labels = class_labels(n, "classlabels_ints");
  std::string transform = post_transform_of(n);
  bool has_one_score = real_list(n, "intercepts").size() == 1;
  Tensor scores = linear_scores(n, has_one_score ? 1 : std::ssize(labels));
  if (!has_one_score) {
    Tensor label = label_at(labels, argmax(scores, 1));
    return std::vector{label, transformed_scores(scores, transform)};
  }
  bool is_binary = labels.size() == 2;
  Tensor label = label_at(is_binary ? labels : Ints{0, 1}, greater(squeeze(scores, 1), 0));
  return std::vector{label, is_binary ? two_class_scores(scores, transform, true)
                                      : transformed_scores(scores, transform)};
}

/// The kernel of each row with each of `count` support vectors.
Tensor svm_kernel(Node &n, int64_t count) {
  std::string kernel = n.text("kernel_type", "LINEAR");
  expect_choice("kernel_type", kernel, {"LINEAR", "POLY", "RBF", "SIGMOID"});
  Reals parameters = real_list(n, "kernel_params");
  if (parameters.empty()) parameters = {0, 0, 0};
  expect_length("kernel_params", parameters, 3);
  double gamma = parameters[0], offset = parameters[1], degree = parameters[2];
  Tensor x = feature_rows(n);
  Tensor vectors = transpose(attribute_matrix(n, "support_vectors", count));
  n.require({Relation::equal, x.dim(1), vectors.dim(0),
             "the features ({}) must number as many as those of a support vector ({})"});
  // Expanding the square into a matmul would suffer cancellation for features far from zero.
  if (kernel == "RBF") return exp(sum(square(expand_dims(x, 2) - vectors), 1) * -gamma);
  Tensor products = matmul(x, vectors);
  if (kernel == "LINEAR") return products;
  Tensor affine = products * gamma + offset;
  return kernel == "POLY" ? power(affine, degree) : tanh(affine);
}

/// An SVM without support vectors is a linear model, whatever kernel it names.
Tensor linear_svm_scores(Node &n, int64_t columns) {
  for (const char *name : {"kernel_type", "kernel_params", "support_vectors"}) n.ignore(name);
  return times_coefficients(n, columns);
}

double first_rho(Node &n) {
  auto rho = n.attribute<Reals>("rho");
  if (rho.empty()) fail("rho must have an entry, got none");
  return rho[0];
}

Results svm_regressor(Node &n) {
  post_transform_of(n); // ONNX Runtime applies none to the single score.
  int64_t count = n.integer("n_supports", 0);
  Tensor scores = count > 0 ? svm_kernel(n, count) : linear_svm_scores(n, 1);
  if (count > 0)
    scores =
        matmul(scores, real_table(n, "coefficients", real_list(n, "coefficients"), {count, 1}));
  scores = scores + first_rho(n);
  if (!n.flag("one_class")) return scores;
  return astype(greater(scores, 0), DType::float32) * 2 - 1;
}

/// Each pair of classes (i, j) with i < j, in the order of their one-against-one classifiers.
std::vector<std::pair<int64_t, int64_t>> class_pairs(int64_t classes) {
  std::vector<std::pair<int64_t, int64_t>> pairs;
  for (int64_t i = 0; i < classes; ++i)
    for (int64_t j = i + 1; j < classes; ++j) pairs.emplace_back(i, j);
  return pairs;
}

/// [rows, pairs], which is positive where the first class of a pair wins.
Tensor pair_decisions(Node &n, const Ints &vectors_per_class) {
  Ints starts{0};
  for (int64_t count : vectors_per_class) {
    if (count < 0) fail("vectors_per_class must be 0 or more, got ", count);
    starts.push_back(checked_add(starts.back(), count));
  }
  int64_t classes = std::ssize(vectors_per_class), vectors = starts.back();
  int64_t pairs = classes * (classes - 1) / 2;
  Tensor rho = real_table(n, "rho", real_list(n, "rho"), {pairs});
  Tensor kernel = svm_kernel(n, vectors);
  auto coefficients = n.attribute<Reals>("coefficients");
  if (std::ssize(coefficients) != (classes - 1) * vectors)
    fail("coefficients must have ", (classes - 1) * vectors, " entries, got ", coefficients.size());
  // In libsvm's layout, a vector has a coefficient for each class but its own.
  Array weights = Array::zeros(DType::float32, {vectors, pairs});
  for (int64_t column = 0; auto [i, j] : class_pairs(classes)) {
    for (auto [own, row] : {std::pair{i, j - 1}, {j, i}})
      for (int64_t v = starts[own]; v < starts[own + 1]; ++v)
        weights.values<float>()[v * pairs + column] =
            static_cast<float>(coefficients[row * vectors + v]);
    ++column;
  }
  return matmul(kernel, weights) + rho;
}

/// [rows, classes, classes] from [rows, pairs]: `upper` for (i, j), `lower` for (j, i), else 0.
Tensor by_class_and_opponent(const Tensor &upper, const Tensor &lower, int64_t classes) {
  int64_t pairs = upper.dim(1).value();
  Ints sources(classes * classes, 2 * pairs);
  for (int64_t pair = 0; auto [i, j] : class_pairs(classes)) {
    sources[i * classes + j] = pair;
    sources[j * classes + i] = pairs + pair++;
  }
  Tensor zeros = broadcast_to(scalar_like(upper, 0), {upper.dim(0), 1});
  return take(concatenate({upper, lower, zeros}, 1), Array::from(sources, {classes, classes}), 1);
}

/// Class probabilities from pairwise ones, by the second method of Wu, Lin and Weng (2004). It
/// stops early, so only the same iteration as libsvm's gives the same result.
Tensor coupled_probabilities(const Tensor &pairwise, int64_t classes) {
  using Tensors = std::vector<Tensor>;
  constexpr int64_t max_sweeps = 100;
  Graph graph = graph_of(pairwise);
  Tensor opposed = transpose_matrices(pairwise);
  Tensor diagonal = sum(square(opposed), 2, true);
  diagonal = diagonal * one_hot(iota(graph, classes), classes);
  Tensor q = diagonal - pairwise * opposed;
  // The gradient of the objective, less its part along the constraint that p sums to 1.
  auto residual = [&](const Tensor &p) {
    Tensor qp = sum(q * expand_dims(p, 1), 2);
    return qp - sum(p * qp, 1, true);
  };
  auto is_open = [&](const Tensor &p) {
    return greater_equal(max(abs(residual(p)), 1, true), 0.005 / static_cast<double>(classes));
  };
  auto update_class = [&](const Tensor &i, const Tensors &values) {
    Tensor curvature = sum(take(diagonal, i, 1), 1, true);
    Tensor step = -expand_dims(take(residual(values[0]), i, 1), 1) / curvature;
    Tensor moved = values[0] + step * one_hot(i, classes);
    return Tensors{moved / (1 + step)};
  };
  auto proceeds = [&](const Tensors &values) {
    Tensor any_open = any(is_open(values[1]));
    return logical_and(any_open, less(values[0], max_sweeps));
  };
  auto sweep = [&](const Tensors &values) {
    Tensor next = build_for_loop(graph, 0, classes, update_class, {values[1]}, {})[0];
    return Tensors{values[0] + 1, where(is_open(values[1]), next, values[1])};
  };
  Tensor uniform = broadcast_to(scalar_like(pairwise, 1 / static_cast<double>(classes)),
                                {pairwise.dim(0), classes});
  Tensor zero = constant(graph, Array::scalar<int64_t>(0));
  return build_while_loop(proceeds, sweep, {zero, uniform}, {})[1];
}

/// Platt scaling of each pair's decision, and then their coupling.
Tensor svm_probabilities(Node &n, const Tensor &decisions, int64_t classes) {
  constexpr double min_probability = 1e-7;
  Ints shape{decisions.dim(1).value()};
  Tensor scaled = decisions * real_table(n, "prob_a", real_list(n, "prob_a"), shape);
  Tensor logits = scaled + real_table(n, "prob_b", real_list(n, "prob_b"), shape);
  Tensor first = clip(sigmoid(-logits), min_probability, 1 - min_probability);
  return coupled_probabilities(by_class_and_opponent(first, 1 - first, classes), classes);
}

Results linear_svm_classifier(Node &n, const Ints &labels, bool has_probabilities) {
  Tensor scores = linear_svm_scores(n, std::ssize(labels)) + first_rho(n);
  Tensor winner = argmax(scores, 1);
  if (labels.size() == 2 && !has_probabilities) {
    // ONNX Runtime picks the second class wherever the better score passes its threshold.
    bool is_positive = std::ranges::all_of(real_list(n, "coefficients"),
                                           [](double weight) { return weight >= 0; });
    Tensor best = max(scores, 1);
    winner = where(is_positive ? greater_equal(best, 0.5) : greater(best, 0), 1, winner);
  }
  return std::vector{label_at(labels, winner), transformed_scores(scores, post_transform_of(n))};
}

Results svm_classifier(Node &n) {
  Ints labels = class_labels(n, "classlabels_ints");
  int64_t classes = std::ssize(labels);
  Ints vectors_per_class = n.list("vectors_per_class");
  bool has_probabilities = !real_list(n, "prob_a").empty();
  n.ignore("prob_b");
  if (vectors_per_class == Ints(vectors_per_class.size(), 0))
    return linear_svm_classifier(n, labels, has_probabilities);
  expect_length("vectors_per_class", vectors_per_class, classes);
  if (classes < 2) fail("expected 2 classes or more, got ", classes);
  Tensor decisions = pair_decisions(n, vectors_per_class);
  Tensor wins = astype(greater(decisions, 0), DType::float32);
  Tensor label =
      label_at(labels, argmax(sum(by_class_and_opponent(wins, 1 - wins, classes), 2), 1));
  std::string transform = post_transform_of(n);
  if (has_probabilities)
    return std::vector{label,
                       transformed_scores(svm_probabilities(n, decisions, classes), transform)};
  return std::vector{label, classes == 2
                                ? two_class_scores(decisions, transform, transform != "NONE")
                                : transformed_scores(decisions, transform)};
}

} // namespace

std::vector<Rule> ml_linear_rules() {
  return {
      {"ai.onnx.ml.LinearClassifier", 1, linear_classifier},
      {"ai.onnx.ml.LinearRegressor", 1, linear_regressor},
      {"ai.onnx.ml.SVMClassifier", 1, svm_classifier},
      {"ai.onnx.ml.SVMRegressor", 1, svm_regressor},
  };
}

} // namespace sartor::onnx
