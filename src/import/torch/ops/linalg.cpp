// Matmuls and linear algebra.
#include "import/torch/rules.h"
#include "sartor/einsum.h"

namespace sartor::torch {
namespace {

/// Matmuls keep their operands in 16-bit floats, and sum them in float32.
Tensor factor_of(Call &n, std::string_view name) {
  return n.result_type() == DType::boolean ? n.converted(name, DType::int32)
                                           : n.converted(name, n.result_type());
}

Tensor matmul_of(Call &n, std::string_view first, std::string_view second) {
  n.ignore({"out_dtype"});
  Tensor x = factor_of(n, first);
  return matmul(x, factor_of(n, second));
}

Results import_linear(Call &n) {
  Tensor x = factor_of(n, "input"), weight = factor_of(n, "weight");
  return gemm(x, weight, factor_of(n, "bias"), {.transpose_b = true});
}

/// beta * self + alpha * (a @ b). PyTorch converts both numbers to the result's type.
Tensor added_matmul(Call &n, const Tensor &a, const Tensor &b) {
  auto scale = [&](const char *name) {
    double number = n.real(name, 1);
    return is_integer(n.result_type()) ? std::trunc(number) : number;
  };
  return gemm(a, b, factor_of(n, "self"), {.alpha = scale("alpha"), .beta = scale("beta")});
}

Tensor added_matmul_of(Call &n, std::string_view first, std::string_view second) {
  Tensor a = factor_of(n, first);
  return added_matmul(n, a, factor_of(n, second));
}

Results import_addbmm(Call &n) {
  Tensor a = flatten(transpose(factor_of(n, "batch1"), {1, 0, 2}), 1);
  return added_matmul(n, a, flatten(factor_of(n, "batch2"), 0, 1));
}

Results import_addr(Call &n) {
  Tensor column = expand_dims(factor_of(n, "vec1"), 1);
  return added_matmul(n, column, expand_dims(factor_of(n, "vec2"), 0));
}

Results import_outer(Call &n) {
  Tensor column = expand_dims(n.operand(), 1);
  return column * n.operand("vec2");
}

Results import_vdot(Call &n) {
  Tensor x = conjugate(factor_of(n, "self"));
  return matmul(x, factor_of(n, "other"));
}

Results import_vecdot(Call &n) {
  Tensor x = conjugate(n.operand("x"));
  return sum(x * n.operand("y"), n.integer("dim", -1));
}

/// Sums over the listed axes of each, in pairs. The other axes of `x` come before those of `y`.
Tensor contracted(const Tensor &x, const Tensor &y, const Ints &x_axes, const Ints &y_axes) {
  constexpr std::string_view letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  if (x.rank() + y.rank() > std::ssize(letters))
    fail("expected ", letters.size(), " axes at most, got ", x.rank() + y.rank());
  expect_length("dims_other", y_axes, std::ssize(x_axes));
  std::string left(letters.substr(0, x.rank())), right(letters.substr(x.rank(), y.rank()));
  std::string kept = left + right;
  for (size_t i = 0; i < x_axes.size(); ++i) {
    char &label = right[normalize_axis(y_axes[i], y.rank())];
    std::erase(kept, label);
    label = left[normalize_axis(x_axes[i], x.rank())];
    std::erase(kept, label);
  }
  return einsum(message(left, ",", right, "->", kept), {x, y});
}

Results import_tensordot(Call &n) {
  Tensor x = factor_of(n, "self");
  return contracted(x, factor_of(n, "other"), n.integers("dims_self"), n.integers("dims_other"));
}

Results import_inner(Call &n) {
  Tensor x = factor_of(n, "self"), y = factor_of(n, "other");
  return x.rank() == 0 || y.rank() == 0 ? x * y : contracted(x, y, {-1}, {-1});
}

/// Whether an equation of one operand only permutes its axes or takes diagonals.
bool sums_nothing(std::string_view equation) {
  size_t arrow = equation.find("->");
  std::string_view labels = equation.substr(0, arrow);
  return std::ranges::all_of(labels, [&](char label) {
    if (arrow == std::string_view::npos)
      return label == '.' || std::ranges::count(labels, label) == 1;
    return contains(equation.substr(arrow), label);
  });
}

Results import_einsum(Call &n) {
  n.ignore({"path"});
  std::string equation = n.text("equation");
  std::erase(equation, ' ');
  Tensors operands = n.inputs("tensors");
  DType dtype = n.result_type() == DType::boolean ? DType::int32 : n.result_type();
  if (operands.size() == 1 && operands[0] && sums_nothing(equation)) {
    n.sharing = Sharing::view;
    DType own = operands[0].dtype();
    return with_dtype(
        einsum(equation, {with_dtype(operands[0], own == DType::boolean ? dtype : own)}), own);
  }
  for (Tensor &x : operands) x = with_dtype(x, dtype);
  // Unlike NumPy, PyTorch sums over an ellipsis that the result lacks.
  size_t arrow = equation.find("->");
  if (arrow == std::string::npos || equation.rfind("...") > arrow)
    return einsum(equation, operands);
  int64_t kept = std::ssize(equation) - static_cast<int64_t>(arrow) - 2;
  Tensor product = einsum(equation.insert(arrow + 2, "..."), operands);
  return sum(product, axis_range(0, product.rank() - kept));
}

Results import_bilinear(Call &n) {
  Tensor y = einsum("...i,oij,...j->...o",
                    {factor_of(n, "input1"), factor_of(n, "weight"), factor_of(n, "input2")});
  return n.has("bias") ? y + factor_of(n, "bias") : y;
}

Results import_trilinear(Call &n) {
  n.ignore({"unroll_dim"});
  Tensors operands;
  std::vector<std::string> terms;
  auto labels_without = [](const Ints &axes, int64_t rank) {
    std::string labels;
    for (int64_t axis = 0; axis < rank; ++axis)
      if (!contains(axes, axis) && !contains(axes, axis - rank))
        labels += static_cast<char>('a' + axis);
    return labels;
  };
  int64_t rank = n.input("i1").rank() + std::ssize(n.integers("expand1"));
  for (int i = 1; i <= 3; ++i) {
    operands.push_back(factor_of(n, message("i", i)));
    terms.push_back(labels_without(n.integers(message("expand", i)), rank));
  }
  return einsum(message(join(terms, ","), "->", labels_without(n.integers("sumdim"), rank)),
                operands);
}

Results import_kron(Call &n) {
  Tensor x = n.operand(), y = n.operand("other");
  Shape outer, inner, shape;
  for (int64_t back = std::max(x.rank(), y.rank()); back > 0; --back) {
    Dim blocks = back > x.rank() ? 1 : x.dim(-back), block = back > y.rank() ? 1 : y.dim(-back);
    outer.insert(outer.end(), {blocks, 1});
    inner.insert(inner.end(), {1, block});
    shape.push_back(blocks * block);
  }
  x = reshape(x, outer);
  return reshape(x * reshape(y, inner), shape);
}

Tensor cross_product(Call &n, int64_t axis) {
  auto term = [&](int64_t i, int64_t j) {
    auto rotated = [&](const char *name, int64_t by) {
      return take(n.operand(name), Array::from<int64_t>({by, (by + 1) % 3, (by + 2) % 3}), axis);
    };
    Tensor x = rotated("self", i);
    return x * rotated("other", j);
  };
  Tensor first = term(1, 2);
  return first - term(2, 1);
}

/// By default, along the first axis of size 3.
Results import_cross(Call &n) {
  const std::vector<SymInt> &traced = n.meta("self").sizes;
  return cross_product(
      n, n.integer("dim", std::ranges::find(traced, 3, &SymInt::hint) - traced.begin()));
}

Results import_multi_dot(Call &n) {
  Tensor product;
  for (const Tensor &x : n.inputs("tensors")) product = product ? matmul(product, x) : x;
  return product;
}

Results import_matrix_power(Call &n) {
  int64_t exponent = n.integer("n");
  Tensor x = exponent < 0 ? inv(n.operand()) : n.operand(), product;
  for (; exponent != 0; exponent /= 2, x = matmul(x, x))
    if (exponent % 2 != 0) product = product ? matmul(product, x) : x;
  if (product) return product;
  Tensor row = positions_along(x, x.rank() - 2);
  return broadcast_to(equal(row, positions_along(x, x.rank() - 1)), x.shape());
}

Tensor main_diagonal(const Tensor &x) {
  Tensor places = iota(graph_of(x), Dim::min(x.dim(-2), x.dim(-1))) * (x.dim(-1) + 1);
  return take(flatten(x, -2), places, -1);
}

/// LAPACK's `info`: the place of the first zero pivot, from 1, or else 0.
Tensor singular_place(const Tensor &a) {
  Tensor is_zero = astype(equal(main_diagonal(lu_factor(a)[0]), 0), DType::int64);
  return argmax(
      pad_ends(is_zero, 0, joined(Shape(a.rank() - 2, 0), Shape{1}), Shape(a.rank() - 1, 0)), -1);
}

Tensor square_operand(Call &n) {
  n.ignore({"check_errors"});
  return n.operand(n.has("A") ? "A" : "self");
}

Results import_inverse(Call &n) {
  Tensor a = square_operand(n);
  return Tensors{inv(a), n.needs(1) ? singular_place(a) : Tensor()};
}

Results import_check_errors(Call &n) {
  n.ignore({"api_name", "is_matrix"});
  Tensor failures = sum(astype(not_equal(n.input("info"), 0), DType::int64));
  add_check(n.graph, {Relation::at_most, number_in(failures).integer, 0,
                      "the number of singular matrices ({}) must be {}"});
  return {};
}

Tensors sign_and_log_determinant(Call &n) {
  Tensors factors = lu_factor(square_operand(n));
  Tensor pivots = main_diagonal(factors[0]), signs = sign(pivots), opposite = -signs;
  Tensor is_unswapped = equal(factors[1], iota(n.graph, pivots.dim(-1)));
  return {prod(where(is_unswapped, signs, opposite), -1), sum(log(abs(pivots)), -1)};
}

Results import_logdet(Call &n) {
  Tensors parts = sign_and_log_determinant(n);
  return where(less(parts[0], 0), NAN, parts[1]);
}

/// Solves a @ x = b, or without `left`, x @ a = b.
Tensor solved(Call &n, const Tensor &a, const Tensor &b) {
  if (n.flag("left", true)) return solve(a, b);
  Tensor transposed = transpose_matrices(a);
  return transpose_matrices(solve(transposed, transpose_matrices(b)));
}

/// The last result of the `_ex` forms is `info`.
Results import_solve(Call &n) {
  Tensor a = square_operand(n), b = n.operand("B");
  bool is_vector = b.rank() == 1 || b.shape() == sublist(a.shape(), 0, a.rank() - 1);
  Tensors results(std::max<size_t>(n.result_count(), 1));
  results[0] = is_vector ? squeeze(solved(n, a, expand_dims(b, -1)), -1) : solved(n, a, b);
  if (results.size() > 1 && n.needs(results.size() - 1)) results.back() = singular_place(a);
  return results;
}

Results import_solve_triangular(Call &n) {
  Tensor a = n.flag("upper") ? triu(n.operand()) : tril(n.operand());
  Tensor row = positions_along(a, a.rank() - 2);
  if (n.flag("unitriangular")) a = where(equal(row, positions_along(a, a.rank() - 1)), 1, a);
  return solved(n, a, n.operand("B"));
}

/// `offs` holds where each group of rows ends.
Results import_grouped_mm(Call &n) {
  n.ignore({"out_dtype"});
  if (!n.has("offs")) return matmul_of(n, "self", "mat2");
  Tensor x = factor_of(n, "self"), weights = factor_of(n, "mat2");
  if (x.rank() != 2 || weights.rank() != 3)
    fail("expected a matrix and a stack of matrices, got ", x.type(), " and ", weights.type());
  Tensor row = positions_along(x, 0),
         is_past = greater_equal(row, n.converted("offs", DType::int64));
  Tensor groups = minimum(sum(astype(is_past, DType::int64), 1, true), weights.dim(0) - 1);
  return squeeze(grouped_matmul(x, weights, groups), 1);
}

Results import_int8_weights_mm(Call &n) {
  Tensor weights = dequantize(n.input("mat2"), factor_of(n, "scales"), {}, 0);
  return gemm(n.input(), weights, {}, {.transpose_b = true});
}

} // namespace

std::vector<Rule> linalg_rules() {
  return {
      {"aten._grouped_mm", import_grouped_mm},
      {"aten._int_mm",
       [](Call &n) -> Results { return integer_matmul(n.input(), n.input("mat2")); }},
      {"aten._linalg_check_errors", import_check_errors},
      {"aten._linalg_det", [](Call &n) -> Results { return det(square_operand(n)); }},
      {"aten._linalg_slogdet", [](Call &n) -> Results { return sign_and_log_determinant(n); }},
      {"aten._linalg_solve_ex", import_solve},
      {"aten._trilinear", import_trilinear},
      {"aten._weight_int8pack_mm", import_int8_weights_mm},
      {"aten.addbmm", import_addbmm},
      {"aten.addmm", [](Call &n) -> Results { return added_matmul_of(n, "mat1", "mat2"); }},
      {"aten.addmv", [](Call &n) -> Results { return added_matmul_of(n, "mat", "vec"); }},
      {"aten.addr", import_addr},
      {"aten.baddbmm", [](Call &n) -> Results { return added_matmul_of(n, "batch1", "batch2"); }},
      {"aten.bilinear", import_bilinear},
      {"aten.bmm", [](Call &n) -> Results { return matmul_of(n, "self", "mat2"); }},
      {"aten.cross", import_cross},
      {"aten.det", [](Call &n) -> Results { return det(square_operand(n)); }},
      {"aten.dot", [](Call &n) -> Results { return matmul_of(n, "self", "tensor"); }},
      {"aten.einsum", import_einsum},
      {"aten.ger", import_outer},
      {"aten.inner", import_inner},
      {"aten.inverse", import_inverse},
      {"aten.kron", import_kron},
      {"aten.linalg_cross",
       [](Call &n) -> Results { return cross_product(n, n.integer("dim", -1)); }},
      {"aten.linalg_det", [](Call &n) -> Results { return det(square_operand(n)); }},
      {"aten.linalg_inv", import_inverse},
      {"aten.linalg_inv_ex", import_inverse},
      {"aten.linalg_matmul", [](Call &n) -> Results { return matmul_of(n, "self", "other"); }},
      {"aten.linalg_matrix_power", import_matrix_power},
      {"aten.linalg_multi_dot", import_multi_dot},
      {"aten.linalg_slogdet", [](Call &n) -> Results { return sign_and_log_determinant(n); }},
      {"aten.linalg_solve", import_solve},
      {"aten.linalg_solve_ex", import_solve},
      {"aten.linalg_solve_triangular", import_solve_triangular},
      {"aten.linalg_vecdot", import_vecdot},
      {"aten.linear", import_linear},
      {"aten.logdet", import_logdet},
      {"aten.matmul", [](Call &n) -> Results { return matmul_of(n, "self", "other"); }},
      {"aten.matrix_power", import_matrix_power},
      {"aten.mm", [](Call &n) -> Results { return matmul_of(n, "self", "mat2"); }},
      {"aten.mv", [](Call &n) -> Results { return matmul_of(n, "self", "vec"); }},
      {"aten.outer", import_outer},
      {"aten.slogdet", [](Call &n) -> Results { return sign_and_log_determinant(n); }},
      {"aten.tensordot", import_tensordot},
      {"aten.trace", [](Call &n) -> Results { return sum(main_diagonal(n.operand())); }},
      {"aten.vdot", import_vdot},
  };
}

} // namespace sartor::torch
