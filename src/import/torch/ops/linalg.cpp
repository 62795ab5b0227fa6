// Matmuls and linear algebra.
#include "import/torch/rules.h"

namespace sartor::torch {
namespace {

Tensor matmul_of(Call &n, std::string_view first, std::string_view second) {
  Tensor x = n.converted(first, n.result_type());
  return matmul(x, n.converted(second, n.result_type()));
}

Results import_linear(Call &n) {
  Tensor x = n.converted("input", n.result_type()), weight = n.converted("weight", n.result_type());
  return gemm(x, weight, n.converted("bias", n.result_type()), {.transpose_b = true});
}

Results added_matmul(Call &n, std::string_view first, std::string_view second) {
  Tensor a = n.converted(first, n.result_type()), b = n.converted(second, n.result_type());
  return gemm(a, b, n.converted("self", n.result_type()),
              {.alpha = n.real("alpha", 1), .beta = n.real("beta", 1)});
}

} // namespace

std::vector<Rule> linalg_rules() {
  return {
      {"aten.addmm", [](Call &n) -> Results { return added_matmul(n, "mat1", "mat2"); }},
      {"aten.baddbmm", [](Call &n) -> Results { return added_matmul(n, "batch1", "batch2"); }},
      {"aten.bmm", [](Call &n) -> Results { return matmul_of(n, "self", "mat2"); }},
      {"aten.linear", import_linear},
      {"aten.matmul", [](Call &n) -> Results { return matmul_of(n, "self", "other"); }},
      {"aten.mm", [](Call &n) -> Results { return matmul_of(n, "self", "mat2"); }},
  };
}

} // namespace sartor::torch
