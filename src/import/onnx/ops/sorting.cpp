#include "import/onnx/rules.h"

namespace sartor::onnx {
namespace {

Axes optional_axis(Node &n) { return n.has("axis") ? Axes(n.integer("axis", 0)) : Axes(); }

Results extremes(Node &n, const Dim &k) {
  n.ignore("sorted"); // Any order will do where it is 0.
  return top_k(n.input(0), k, n.integer("axis", -1), n.flag("largest", true));
}

Results extremes_by_input(Node &n) {
  Shape k = n.sizes(1);
  expect_length("k", k, 1);
  return extremes(n, k[0]);
}

Results distinct(Node &n) {
  std::vector<Tensor> results =
      unique_all(n.input(0), optional_axis(n), n.flag("sorted", true), true);
  results[2] = reshape(results[2], {element_count(results[2].shape())});
  return results;
}

Results nonzero_indices(Node &n) {
  Tensor x = n.input(0);
  std::vector<Tensor> rows = nonzero(x.rank() == 0 ? reshape(x, {1}) : x);
  for (Tensor &row : rows) row = expand_dims(row, 0);
  return x.rank() == 0 ? slice(rows[0], {0}, {0}) : concatenate(rows);
}

/// Exporters write a scalar as a one-element tensor of any rank, and omit it with an empty tensor.
Operand scalar_or(Node &n, size_t index, const Operand &fallback) {
  Tensor given = n.optional_input(index);
  return given && element_count(given.shape()) != 0 ? Operand(reshape(given, {})) : fallback;
}

Results best_boxes(Node &n) {
  Tensor boxes = n.input(0);
  Tensor scores = n.input(1);
  Operand most = scalar_or(n, 2, 0);
  Operand overlap = scalar_or(n, 3, 0);
  int64_t format = n.integer("center_point_box", 0);
  if (format != 0 && format != 1) fail("center_point_box must be 0 or 1, got ", format);
  return non_max_suppression(boxes, scores, overlap, most, scalar_or(n, 4, {}), format == 1);
}

} // namespace

std::vector<Rule> sorting_rules() {
  return {
      {"Compress", 9,
       [](Node &n) -> Results { return compress(n.input(1), n.input(0), optional_axis(n)); }},
      {"NonMaxSuppression", 10, best_boxes},
      {"NonZero", 9, nonzero_indices},
      {"TopK", 1, [](Node &n) { return extremes(n, n.attribute<int64_t>("k")); }},
      {"TopK", 10, extremes_by_input},
      {"Unique", 11, distinct},
  };
}

} // namespace sartor::onnx
