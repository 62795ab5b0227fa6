#include "import/onnx/rules.h"

namespace sartor::onnx {
namespace {

Tensor matrix(Node &n, size_t index, std::string_view transposed) {
  Tensor x = n.input(index);
  if (x.rank() != 2) fail("input ", index, " must have rank 2, got ", x.type());
  return n.flag(transposed) ? transpose(x) : x;
}

Results gemm(Node &n) {
  Tensor a = matrix(n, 0, "transA");
  Tensor y = matmul(a, matrix(n, 1, "transB")) * n.real("alpha", 1);
  double beta = n.real("beta", 1);
  Tensor c = n.optional_input(2);
  if (!c || beta == 0) return y;
  // Only the sum may broadcast: the reshape refuses a C that would make the result larger.
  if (c.rank() > 2) fail("input 2 must broadcast to ", y.shape(), ", got ", c.type());
  return reshape(y + c * beta, y.shape());
}

} // namespace

std::vector<Rule> linalg_rules() {
  return {
      {"Gemm", 7, gemm},
      {"MatMul", 1, [](Node &n) -> Results { return matmul(n.input(0), n.input(1)); }},
  };
}

} // namespace sartor::onnx
