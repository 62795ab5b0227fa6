// The vocabulary of gradient rules. The rule of an elementwise op gives gradients in the result's
// shape, and autodiff/backward.cpp undoes the broadcasting.
#pragma once

#include "graph/rules.h"

namespace sartor {

/// Floats with arithmetic and complex numbers, in a tensor or a list. The gradient of a complex
/// number has those of its parts as parts, and that of a list is a list of the same shapes.
bool carries_gradient(const Tensor &x);
Tensor zeros_of(const Tensor &x, const Shape &shape);
/// These two take lists too.
Tensor zeros_like(const Tensor &x);
Tensor add_gradients(const Tensor &a, const Tensor &b);
/// The gradient of a tensor of `shape`, from that of its broadcast.
Tensor unbroadcast(const Tensor &dy, const Shape &shape);
/// dy * slope, but 0 where dy is 0 and the slope is not finite, as on the side that a `where`
/// drops.
Tensor times_slope(const Tensor &dy, const Tensor &slope);
/// The root of a sum of powers. Its gradient is 0 where that is 0, and not NaN.
Tensor norm_from(const Tensor &total, double power);

/// What the regions of `node` use from outside, each once.
std::vector<Tensor> captured_by(const Node &node);
/// Refuses ops without a gradient between `xs` and `y`, and lists them all.
void expect_differentiable(const Tensor &y, const std::vector<Tensor> &xs);

} // namespace sartor
