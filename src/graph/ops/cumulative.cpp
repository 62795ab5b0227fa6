#include "graph/control_flow.h"
#include "graph/gradients.h"

namespace sartor::ops {
namespace {

TensorType running_type(const Tensor &x, const Axes &axis) {
  if (!axis.list) return {x.dtype(), {element_count(x.shape())}};
  expect_length("axis", *axis.list, 1);
  normalize_axis(axis.list->front(), x.rank());
  return x.type();
}

template <typename Op>
Tensor running(ReduceKind kind, const Op &op) {
  int64_t axis = op.axis.list ? normalize_axis(op.axis.list->front(), op.x.rank()) : 0;
  return prefix_scan(reshape(op.x, op.infer().shape), kind, axis, op.exclusive, op.reverse);
}

/// The partial derivatives of each running total: by the previous total, and by its own element.
std::array<Tensor, 2> step_slopes(const PrefixScan &op) {
  Tensor before = prefix_scan(op.x, op.kind, op.axis, true, op.reverse);
  if (op.kind == ReduceKind::prod) return {op.x, before};
  Tensor after = prefix_scan(op.x, op.kind, op.axis, false, op.reverse);
  if (op.kind == ReduceKind::logsumexp) {
    auto share = [&](const Tensor &term) {
      Tensor is_nothing = equal(term, -std::numeric_limits<double>::infinity());
      return where(is_nothing, 0, exp(term - after));
    };
    return {share(before), share(op.x)};
  }
  Tensor is_taken = astype(equal(op.x, after), op.x.dtype());
  return {1 - is_taken, is_taken};
}

} // namespace

TensorType PrefixScan::infer() const {
  expect_reduce_kind(kind, {ReduceKind::sum, ReduceKind::prod, ReduceKind::max, ReduceKind::min,
                            ReduceKind::logsumexp});
  if (kind == ReduceKind::logsumexp && !is_float(x.dtype()))
    fail("x must hold floats, got ", x.type());
  if (axis != normalize_axis(axis, x.rank())) fail("the axis must be counted from 0, got ", axis);
  return x.type();
}

TensorType Cumsum::infer() const { return running_type(x, axis); }
TensorType Cumprod::infer() const { return running_type(x, axis); }
TensorType Cummax::infer() const { return running_type(x, axis); }
TensorType Cummin::infer() const { return running_type(x, axis); }
TensorType Logcumsumexp::infer() const { return running_type(x, axis); }

Tensor Cumsum::decompose() const { return running(ReduceKind::sum, *this); }
Tensor Cumprod::decompose() const { return running(ReduceKind::prod, *this); }
Tensor Cummax::decompose() const { return running(ReduceKind::max, *this); }
Tensor Cummin::decompose() const { return running(ReduceKind::min, *this); }
Tensor Logcumsumexp::decompose() const { return running(ReduceKind::logsumexp, *this); }

PrefixScan::Gradients PrefixScan::gradient(const Tensor &, const Tensor &dy) const {
  if (kind == ReduceKind::sum) return {prefix_scan(dy, kind, axis, exclusive, !reverse)};
  if (element_count(x.shape()) == 0) return {};
  // A loop, since the closed forms divide by elements or overflow.
  Ints order = joined(Ints{axis}, axis_range(0, axis), axis_range(axis + 1, x.rank()));
  auto [of_total, of_element] = step_slopes(*this);
  std::array lines{transpose(dy, order), transpose(of_total, order), transpose(of_element, order)};
  for (Tensor &line : lines) line = reverse ? line : flip(line, 0);
  auto step_back = [&](const Tensor &step, const std::vector<Tensor> &later) {
    Tensor own = take(lines[0], step, 0);
    Tensor total = exclusive ? later[0] : later[0] + own;
    Tensor earlier = total * take(lines[1], step, 0);
    return std::vector{exclusive ? earlier + own : earlier, total * take(lines[2], step, 0)};
  };
  Tensor none = zeros_of(x, sublist(lines[0].shape(), 1, x.rank()));
  Tensor dx = scan_steps(x.dim(axis), {none}, step_back)[1];
  return {transpose(reverse ? dx : flip(dx, 0), inverse_permutation(order))};
}

} // namespace sartor::ops
