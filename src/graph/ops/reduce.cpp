#include "graph/rules.h"

namespace sartor::ops {
namespace {

TensorType reduced_type(const Tensor &x, const Axes &axis, bool keepdims) {
  Ints axes = resolve_axes(axis, x.rank());
  Shape shape;
  for (int64_t i = 0; i < x.rank(); ++i) {
    if (!contains(axes, i))
      shape.push_back(x.dim(i));
    else if (keepdims)
      shape.emplace_back(1);
  }
  return {x.dtype(), shape};
}

Tensor reduced(const Tensor &x, const std::string &kind, const Axes &axis) {
  Ints axes = resolve_axes(axis, x.rank());
  return axes.empty() ? x : reduce(x, kind, axes);
}

} // namespace

TensorType Reduce::infer() const {
  expect_choice("kind", kind, {"sum", "max", "min"});
  if (axes != resolve_axes(axes, x.rank())) fail("axes must be sorted from 0 up, got ", axes);
  return reduced_type(x, axes, true);
}

TensorType Sum::infer() const { return reduced_type(x, axis, keepdims); }
TensorType Mean::infer() const { return reduced_type(x, axis, keepdims); }
TensorType Max::infer() const { return reduced_type(x, axis, keepdims); }
TensorType Min::infer() const { return reduced_type(x, axis, keepdims); }

Tensor Sum::decompose() const { return reshape(reduced(x, "sum", axis), infer().shape); }
Tensor Max::decompose() const { return reshape(reduced(x, "max", axis), infer().shape); }
Tensor Min::decompose() const { return reshape(reduced(x, "min", axis), infer().shape); }

Tensor Mean::decompose() const {
  Dim count = element_count(permute(x.shape(), resolve_axes(axis, x.rank())));
  return reshape(reduced(x, "sum", axis) / count, infer().shape);
}

} // namespace sartor::ops
