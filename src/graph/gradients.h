// Helpers for writing gradient rules. The rule of an elementwise op returns gradients in the
// result's shape, and autodiff/backward.cpp undoes the broadcasting.
#pragma once

#include "graph/rules.h"

namespace sartor {

/// True for tensors and lists of complex numbers, or of floats that are not a storage type. A
/// complex gradient holds the gradients of the real and imaginary parts. The gradient of a list is
/// a list of the same shapes.
bool carries_gradient(const Tensor &x);
/// Zeros with the element type of `x`, in its graph.
Tensor zeros_of(const Tensor &x, const Shape &shape);
/// These two take lists too.
Tensor zeros_like(const Tensor &x);
Tensor add_gradients(const Tensor &a, const Tensor &b);
/// Sums `dy`, the gradient of a broadcast, back to the operand's `shape`.
Tensor unbroadcast(const Tensor &dy, const Shape &shape);
/// dy * slope, but 0 where dy is 0 and the slope is not finite, as in the unselected side of a
/// `where`.
Tensor times_slope(const Tensor &dy, const Tensor &slope);
/// total^(1 / power), for a sum of powers. Where `total` is 0, the gradient is 0 and not NaN.
Tensor norm_from(const Tensor &total, double power);

/// The outer tensors that the regions of `node` use, without duplicates.
std::vector<Tensor> captured_by(const Node &node);
/// Throws if ops without a gradient lie between `xs` and `y`. The message lists them all.
void expect_differentiable(const Tensor &y, const std::vector<Tensor> &xs);

} // namespace sartor
