#include "graph/rules.h"

#include <cmath>
#include <numbers>

namespace sartor::ops {

Tensor Relu::decompose() const { return maximum(x, 0); }
Tensor Sigmoid::decompose() const { return 1 / (1 + exp(-x)); }

Tensor LeakyRelu::decompose() const {
  Tensor is_negative = less(x, 0);
  return where(is_negative, x * alpha, x);
}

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
