#include "graph/rules.h"

#include <cmath>
#include <numbers>

namespace sartor::ops {
namespace {

Tensor where_negative(const Tensor &x, const Tensor &instead) {
  return where(less(x, 0), instead, x);
}

} // namespace

Tensor Relu::decompose() const { return maximum(x, 0); }
Tensor Sigmoid::decompose() const { return 1 / (1 + exp(-x)); }

Tensor Silu::decompose() const { return x * sigmoid(x); }
Tensor Softsign::decompose() const { return x / (abs(x) + 1); }

Tensor Softplus::decompose() const {
  Tensor linear = relu(x);
  return linear + log1p(exp(-abs(x)));
}

Tensor Elu::decompose() const { return where_negative(x, expm1(x) * alpha); }
Tensor Prelu::decompose() const { return where_negative(x, x * slope); }
Tensor LeakyRelu::decompose() const { return where_negative(x, x * alpha); }
Tensor HardSigmoid::decompose() const { return clip(x * alpha + beta, 0, 1); }

TensorType Gelu::infer() const {
  expect_choice("approximate", approximate, {"none", "tanh"});
  return x.type();
}

Tensor Gelu::decompose() const {
  using std::numbers::pi, std::numbers::sqrt2;
  Tensor curve = approximate == "tanh" ? tanh((x + x * x * x * 0.044715) * std::sqrt(2 / pi))
                                       : erf(x * (1 / sqrt2));
  return (curve + 1) * x * 0.5;
}

TensorType Softmax::infer() const {
  normalize_axis(axis, x.rank());
  return x.type();
}

Tensor Softmax::decompose() const {
  Tensor e = exp(x - max(x, axis, true)); // The shift prevents overflow.
  return e / sum(e, axis, true);
}

TensorType LogSoftmax::infer() const { return Softmax{x, axis}.infer(); }

Tensor LogSoftmax::decompose() const {
  Tensor shifted = x - max(x, axis, true);
  // The largest term, 1, stays out of the sum: beside it, the small ones would round away.
  Tensor is_largest = equal(shifted, 0);
  Tensor ties = sum(astype(is_largest, x.dtype()), axis, true) - 1;
  return shifted - log1p(sum(where(is_largest, 0, exp(shifted)), axis, true) + ties);
}

} // namespace sartor::ops
