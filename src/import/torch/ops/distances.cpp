// Norms of vectors and matrices, and distances between vectors.
#include "import/torch/rules.h"

namespace sartor::torch {
namespace {

/// A complex tensor gives its magnitudes.
Tensor real_operand(Call &n) {
  Tensor x = n.input();
  return is_complex(x.dtype()) ? abs(x) : n.operand();
}

Tensor vector_norm_of(Call &n, std::string_view order) {
  Tensor x = real_operand(n);
  return p_norm(x, n.real(order, 2), reduced_axes(n, x), n.flag("keepdim"));
}

Results import_matrix_norm(Call &n) {
  Tensor x = real_operand(n);
  Ints axes = n.has("dim") ? n.integers("dim") : Ints{-2, -1};
  expect_length("dim", axes, 2);
  if (!n.has("ord") || n.value("ord").kind == Value::Kind::text) {
    expect_choice("ord", n.text("ord", "fro"), {"fro"});
    return p_norm(x, 2, axes, n.flag("keepdim"));
  }
  double order = n.real("ord");
  if (std::abs(order) != 1 && !std::isinf(order))
    fail("ord must be 1, -1, inf or -inf, got ", order);
  Tensor sums = p_norm(x, 1, axes[std::isinf(order) ? 1 : 0], true);
  return p_norm(sums, std::copysign(INFINITY, order), axes, n.flag("keepdim"));
}

Results import_linalg_norm(Call &n) {
  bool is_matrix = (n.has("dim") ? std::ssize(n.sizes("dim")) : n.input().rank()) == 2;
  return n.has("ord") && is_matrix ? import_matrix_norm(n) : vector_norm_of(n, "ord");
}

Results import_dist(Call &n) {
  Tensor x = n.operand();
  return p_norm(x - n.operand("other"), n.real("p", 2), {});
}

Results import_pairwise_distance(Call &n) {
  Tensor x = n.operand("x1"), difference = x - n.operand("x2") + n.real("eps", 1e-6);
  return p_norm(difference, n.real("p", 2), difference.rank() > 0 ? Axes(-1) : Axes(),
                n.flag("keepdim"));
}

/// Between each row of `x` and each of `y`.
Tensor all_distances(const Tensor &x, const Tensor &y, double p) {
  Tensor rows = expand_dims(x, -2);
  return p_norm(rows - expand_dims(y, -3), p, -1);
}

/// Expands the square into a matmul, which is faster and loses digits between close rows.
Tensor expanded_distances(const Tensor &x, const Tensor &y) {
  Tensor squares = sum(square(x), -1, true);
  squares = squares + expand_dims(sum(square(y), -1), -2);
  return sqrt(relu(squares - matmul(x, transpose_matrices(y)) * 2));
}

Results import_cdist(Call &n) {
  // By default, PyTorch takes the matmul above this many rows.
  constexpr int64_t max_direct_rows = 25;
  Tensor x = n.operand("x1"), y = n.operand("x2");
  Dim rows = Dim::max(x.dim(-2), y.dim(-2));
  int64_t mode = n.integer("compute_mode", 0);
  bool is_large = !rows.is_constant() || rows.value() > max_direct_rows;
  double p = n.real("p", 2);
  return p == 2 && (mode == 1 || (mode == 0 && is_large)) ? expanded_distances(x, y)
                                                          : all_distances(x, y, p);
}

Results import_euclidean_dist(Call &n) {
  Tensor x = n.operand("x1");
  return expanded_distances(x, n.operand("x2"));
}

/// The distances above the diagonal, row by row.
Results import_pdist(Call &n) {
  Tensor x = n.operand();
  const Dim &rows = x.dim(0);
  Dim pairs = rows * (rows - 1) / 2;
  // Counted from the end, the rows hold 1, 2, 3, ... pairs.
  Tensor back = pairs - 1 - iota(n.graph, pairs);
  Tensor row = astype((sqrt(astype(back * 8 + 1, DType::float64)) - 1) / 2, DType::int64);
  Tensor column = back - floor_divide(row * (row + 1), 2), first = take(x, rows - 2 - row, 0);
  return p_norm(first - take(x, rows - 1 - column, 0), n.real("p", 2), -1);
}

Results import_cosine_similarity(Call &n) {
  Tensors units{n.operand("x1"), n.operand("x2")};
  Shape shape = broadcast_shapes(units[0].shape(), units[1].shape());
  int64_t axis = n.axis("dim", std::ssize(shape), 1);
  Axes axes = shape.empty() ? Axes() : Axes(axis);
  for (Tensor &x : units) x = lp_normalize(broadcast_to(x, shape), axes, 2, n.real("eps", 1e-8));
  return sum(units[0] * units[1], axes);
}

/// Over all axes but `axis`, which may be -1 for none.
Tensor norm_of_slices(const Tensor &x, double p, int64_t axis) {
  Ints others = axis_range(0, x.rank());
  if (axis != -1) std::erase(others, normalize_axis(axis, x.rank()));
  return p_norm(x, p, others, axis != -1);
}

Results import_renorm(Call &n) {
  Tensor x = n.operand(), norm = norm_of_slices(x, n.real("p"), n.axis("dim", x.rank()));
  double limit = n.real("maxnorm");
  Tensor factor = limit / (norm + 1e-7);
  return x * where(greater(norm, limit), factor, 1);
}

Results import_weight_norm(Call &n) {
  Tensor v = n.operand("v"), norm = norm_of_slices(v, 2, n.integer("dim", 0));
  return Tensors{v * (n.operand("g") / norm), norm};
}

} // namespace

Tensor p_norm(const Tensor &x, double p, const Axes &axes, bool keeps_axes) {
  if (p > 0) return vector_norm(x, axes, keeps_axes, p);
  if (p == 0) return sum(astype(not_equal(x, 0), x.dtype()), axes, keeps_axes);
  if (std::isinf(p)) return min(abs(x), axes, keeps_axes);
  return power(sum(power(abs(x), p), axes, keeps_axes), 1 / p);
}

std::vector<Rule> distance_rules() {
  return {
      {"aten._cdist_forward", import_cdist},
      {"aten._euclidean_dist", import_euclidean_dist},
      {"aten._pdist_forward", import_pdist},
      {"aten._weight_norm", import_weight_norm},
      {"aten._weight_norm_interface", import_weight_norm},
      {"aten.cdist", import_cdist},
      {"aten.cosine_similarity", import_cosine_similarity},
      {"aten.dist", import_dist},
      {"aten.frobenius_norm", [](Call &n) -> Results { return vector_norm_of(n, "p"); }},
      {"aten.linalg_matrix_norm", import_matrix_norm},
      {"aten.linalg_norm", import_linalg_norm},
      {"aten.linalg_vector_norm", [](Call &n) -> Results { return vector_norm_of(n, "ord"); }},
      {"aten.norm", [](Call &n) -> Results { return vector_norm_of(n, "p"); }},
      {"aten.norm_except_dim",
       [](Call &n) -> Results {
         return norm_of_slices(n.operand("v"), n.real("pow", 2), n.integer("dim", 0));
       }},
      {"aten.pairwise_distance", import_pairwise_distance},
      {"aten.pdist", import_pdist},
      {"aten.renorm", import_renorm},
  };
}

} // namespace sartor::torch
