#include "graph/gradients.h"

#include <numbers>

namespace sartor::ops {
namespace {

Tensor where_negative(const Tensor &x, const Tensor &instead) {
  return where(less(x, 0), instead, x);
}

constexpr double gelu_cubic = 0.044715;
constexpr double root_of_2_over_pi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;

Tensor gelu_angle(const Tensor &x) { return (x + x * x * x * gelu_cubic) * root_of_2_over_pi; }

/// 1 - tanh(x)^2, without its cancellation.
Tensor tanh_slope(const Tensor &x) {
  Tensor rising = sigmoid(x * 2);
  return rising * sigmoid(x * -2) * 4;
}

/// Rises from -1 to 1 as the normal distribution function rises from 0 to 1.
Tensor gelu_curve(const Tensor &x, const std::string &approximate) {
  return approximate == "tanh" ? tanh(gelu_angle(x)) : erf(x * (1 / std::numbers::sqrt2));
}

} // namespace

Tensor Relu::decompose() const { return maximum(x, 0); }
Tensor Relu6::decompose() const { return clip(x, 0, 6); }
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
Tensor ClampedRelu::decompose() const { return minimum(leaky_relu(x, alpha), beta); }
Tensor ThresholdedRelu::decompose() const { return where(greater(x, alpha), x, 0); }
Tensor ParametricSoftplus::decompose() const { return softplus(x * beta) * alpha; }
Tensor ScaledTanh::decompose() const { return tanh(x * beta) * alpha; }
Tensor HardSwish::decompose() const { return x * hard_sigmoid(x, 1.0 / 6, 0.5); }
Tensor HardSigmoid::decompose() const { return clip(x * alpha + beta, 0, 1); }

TensorType Gelu::infer() const {
  expect_choice("approximate", approximate, {"none", "tanh"});
  return x.type();
}

Tensor Gelu::decompose() const { return (gelu_curve(x, approximate) + 1) * x * 0.5; }

TensorType GeluDerivative::infer() const { return Gelu{x, approximate}.infer(); }

Tensor GeluDerivative::decompose() const {
  // Further out the slope is 0 or 1 even in float64, and the terms would be 0 times infinity.
  Tensor near = clip(x, -40, 40);
  Tensor curve = gelu_curve(near, approximate);
  Tensor squared = near * near;
  Tensor bell = approximate == "tanh" ? tanh_slope(gelu_angle(near)) : exp(squared * -0.5);
  if (approximate == "tanh") bell = bell * (squared * (3 * gelu_cubic) + 1);
  Tensor slope = near * bell * root_of_2_over_pi;
  return (slope + (curve + 1)) * 0.5;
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
  Tensor largest = max(x, axis, true);
  // Leave the largest term, 1, out of the sum: the small terms would round away beside it.
  Tensor ties = sum(astype(equal(x, largest), x.dtype()), axis, true) - 1;
  Tensor shifted = x - largest;
  Tensor is_largest = equal(shifted, 0);
  Tensor logarithm = log1p(sum(where(is_largest, 0, exp(shifted)), axis, true) + ties);
  // Written differently from `shifted`, so that CSE does not merge the two: recomputing the
  // difference avoids keeping it in memory.
  return (x + -largest) - logarithm;
}

Relu::Gradients Relu::gradient(const Tensor &y, const Tensor &dy) const {
  return {where(less_equal(y, 0), 0, dy)};
}

Relu6::Gradients Relu6::gradient(const Tensor &y, const Tensor &dy) const {
  Tensor raised = where(less_equal(y, 0), 0, dy);
  return {where(less_equal(6, y), 0, raised)};
}

Sigmoid::Gradients Sigmoid::gradient(const Tensor &y, const Tensor &dy) const {
  return {dy * ((1 - y) * y)};
}

Softplus::Gradients Softplus::gradient(const Tensor &, const Tensor &dy) const {
  return {dy * sigmoid(x)};
}

Gelu::Gradients Gelu::gradient(const Tensor &, const Tensor &dy) const {
  return {dy * gelu_derivative(x, approximate)};
}

Softmax::Gradients Softmax::gradient(const Tensor &y, const Tensor &dy) const {
  // A fully masked row is NaN, but its user discards it, so its dy is 0.
  Tensor terms = times_slope(dy, y);
  return {terms - times_slope(sum(terms, axis, true), y)};
}

LogSoftmax::Gradients LogSoftmax::gradient(const Tensor &y, const Tensor &dy) const {
  Tensor total = sum(dy, axis, true);
  return {dy - times_slope(total, exp(y))};
}

} // namespace sartor::ops
