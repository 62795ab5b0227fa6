#include "graph/rules.h"

namespace sartor::ops {
namespace {

TensorType running_type(const Tensor &x, const Axes &axis) {
  if (!axis.list) return {x.dtype(), {element_count(x.shape())}};
  expect_length("axis", *axis.list, 1);
  normalize_axis(axis.list->front(), x.rank());
  return x.type();
}

template <typename Op>
Tensor running(const std::string &kind, const Op &op) {
  int64_t axis = op.axis.list ? normalize_axis(op.axis.list->front(), op.x.rank()) : 0;
  return cumulate(reshape(op.x, op.infer().shape), kind, axis, op.exclusive, op.reverse);
}

} // namespace

TensorType Cumulate::infer() const {
  expect_choice("kind", kind, {"sum", "prod", "max", "min", "logsumexp"});
  if (kind == "logsumexp" && !is_float(x.dtype())) fail("x must hold floats, got ", x.type());
  if (axis != normalize_axis(axis, x.rank())) fail("the axis must be counted from 0, got ", axis);
  return x.type();
}

TensorType Cumsum::infer() const { return running_type(x, axis); }
TensorType Cumprod::infer() const { return running_type(x, axis); }
TensorType Cummax::infer() const { return running_type(x, axis); }
TensorType Cummin::infer() const { return running_type(x, axis); }
TensorType Logcumsumexp::infer() const { return running_type(x, axis); }

Tensor Cumsum::decompose() const { return running("sum", *this); }
Tensor Cumprod::decompose() const { return running("prod", *this); }
Tensor Cummax::decompose() const { return running("max", *this); }
Tensor Cummin::decompose() const { return running("min", *this); }
Tensor Logcumsumexp::decompose() const { return running("logsumexp", *this); }

} // namespace sartor::ops
