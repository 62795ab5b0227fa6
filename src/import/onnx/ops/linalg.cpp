#include "import/onnx/rules.h"

#include "sartor/einsum.h"

namespace sartor::onnx {
namespace {

Tensor matrix(Node &n, size_t index) {
  Tensor x = n.input(index);
  if (x.rank() != 2) fail("input ", index, " must have rank 2, got ", x.type());
  return x;
}

Results general_product(Node &n, const Tensor &a) {
  return gemm(a, matrix(n, 1), n.optional_input(2),
              {.alpha = n.real("alpha", 1),
               .beta = n.real("beta", 1),
               .transpose_a = n.flag("transA"),
               .transpose_b = n.flag("transB")});
}

Results grouped_product(Node &n) {
  Tensor weights = n.input(1);
  if (weights.rank() != 3) fail("weights must have rank 3, got ", weights.type());
  if (n.flag("transB")) weights = transpose(weights, {0, 2, 1});
  Tensor y = grouped_matmul(n.input(0), weights, n.input(2));
  Tensor bias = n.optional_input(3);
  if (!bias) return y;
  if (bias.rank() != 2) fail("bias must have rank 2, got ", bias.type());
  return y + take(broadcast_to(bias, {weights.dim(0), weights.dim(2)}), n.input(2), 0);
}

} // namespace

std::vector<Rule> linalg_rules() {
  return {
      {"Det", 11, unary<det>},
      {"Einsum", 12,
       [](Node &n) -> Results { return einsum(n.attribute<std::string>("equation"), n.inputs()); }},
      {"Gemm", 7, [](Node &n) { return general_product(n, matrix(n, 0)); }},
      {"Gemm", 29, [](Node &n) { return general_product(n, n.input(0)); }},
      {"GroupedMatMul", 29, grouped_product},
      {"MatMul", 1, [](Node &n) -> Results { return matmul(n.input(0), n.input(1)); }},
  };
}

} // namespace sartor::onnx
