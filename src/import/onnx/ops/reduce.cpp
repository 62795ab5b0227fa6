#include "import/onnx/rules.h"

#include "import/common/indexing.h"

#include "support/dtype/element.h"

namespace sartor::onnx {
namespace {

using Reduction = Tensor (*)(const Operand &, const Axes &, bool);

template <Reduction op>
Results axes_as_attribute(Node &n) {
  Ints axes = distinct_axes(n.list("axes"), n.input(0).rank());
  return op(n.input(0), axes.empty() ? Axes() : Axes(axes), n.flag("keepdims", true));
}

template <Reduction op>
Results axes_as_input(Node &n) {
  Ints axes = n.optional_input(1) ? distinct_axes(n.integers(1), n.input(0).rank()) : Ints{};
  bool over_all = !n.flag("noop_with_empty_axes") && axes.empty();
  return op(n.input(0), over_all ? Axes() : Axes(axes), n.flag("keepdims", true));
}

template <Reduction op>
Results over_spatial_axes(Node &n) {
  Tensor x = n.input(0);
  if (x.rank() < 3) fail("the data must have rank 3 or more, got ", x.type());
  return op(x, axis_range(2, x.rank()), true);
}

Tensor tensor_in(const Operand &x) { return std::get<Tensor>(x.value); }

/// Works in a float type wide enough for the steps between, and goes back to the operand's type.
template <Reduction op>
Tensor in_wide_floats(const Operand &x, const Axes &axes, bool keepdims) {
  DType dtype = tensor_in(x).dtype();
  DType wide = is_float(dtype) && dtype != DType::float64 ? DType::float32 : DType::float64;
  return dtype == wide ? op(x, axes, keepdims) : astype(op(astype(x, wide), axes, keepdims), dtype);
}

Tensor l1_norm(const Operand &x, const Axes &axes, bool keepdims) {
  return sum(abs(x), axes, keepdims);
}
Tensor l2_norm(const Operand &x, const Axes &axes, bool keepdims) {
  return vector_norm(x, axes, keepdims);
}
Tensor log_of_sum(const Operand &x, const Axes &axes, bool keepdims) {
  return log(sum(x, axes, keepdims));
}
Tensor sum_of_squares(const Operand &x, const Axes &axes, bool keepdims) {
  DType dtype = tensor_in(x).dtype();
  if (!is_half_float(dtype)) return sum(square(x), axes, keepdims);
  return astype(sum(square(astype(x, DType::float32)), axes, keepdims), dtype);
}

/// An integer mean rounds towards zero.
Tensor average(const Operand &operand, const Axes &axes, bool keepdims) {
  Tensor x = tensor_in(operand);
  if (!is_integer(x.dtype())) return mean(x, axes, keepdims);
  Dim count = element_count(permute(x.shape(), resolve_axes(axes, x.rank())));
  Tensor wide = astype(x, is_signed_integer(x.dtype()) ? DType::int64 : DType::uint64);
  return astype(truncate_divide(sum(wide, axes, keepdims), Dim::max(count, 1)), x.dtype());
}

template <Tensor (*op)(const Operand &, const Axes &, bool, bool)>
Results running(Node &n) {
  Tensor x = n.input(0);
  return op(x, n.integers(1), n.flag("exclusive"), n.flag("reverse"));
}

template <Reduction op>
Results index_of(Node &n) {
  Tensor x = n.input(0);
  int64_t axis = n.integer("axis", 0);
  bool keepdims = n.flag("keepdims", true);
  if (!n.flag("select_last_index")) return op(x, axis, keepdims);
  return x.dim(axis) - 1 - op(flip(x, axis), axis, keepdims);
}

} // namespace

std::vector<Rule> reduce_rules() {
  return {
      {"ArgMax", 1, index_of<argmax>},
      {"ArgMin", 1, index_of<argmin>},
      {"CumProd", 26, running<cumprod>},
      {"CumSum", 11, running<cumsum>},
      {"GlobalAveragePool", 1, over_spatial_axes<mean>},
      {"GlobalMaxPool", 1, over_spatial_axes<max>},
      {"LogCumSumExp", 29,
       [](Node &n) -> Results { return logcumsumexp(n.input(0), n.integer("axis", 0)); }},
      {"ReduceL1", 1, axes_as_attribute<l1_norm>},
      {"ReduceL1", 18, axes_as_input<l1_norm>},
      {"ReduceL2", 1, axes_as_attribute<in_wide_floats<l2_norm>>},
      {"ReduceL2", 18, axes_as_input<in_wide_floats<l2_norm>>},
      {"ReduceLogSum", 1, axes_as_attribute<in_wide_floats<log_of_sum>>},
      {"ReduceLogSum", 18, axes_as_input<in_wide_floats<log_of_sum>>},
      {"ReduceLogSumExp", 1, axes_as_attribute<in_wide_floats<logsumexp>>},
      {"ReduceLogSumExp", 18, axes_as_input<in_wide_floats<logsumexp>>},
      {"ReduceMax", 1, axes_as_attribute<max>},
      {"ReduceMax", 18, axes_as_input<max>},
      {"ReduceMean", 1, axes_as_attribute<average>},
      {"ReduceMean", 18, axes_as_input<average>},
      {"ReduceMin", 1, axes_as_attribute<min>},
      {"ReduceMin", 18, axes_as_input<min>},
      {"ReduceProd", 1, axes_as_attribute<prod>},
      {"ReduceProd", 18, axes_as_input<prod>},
      {"ReduceSum", 1, axes_as_attribute<sum>},
      {"ReduceSum", 13, axes_as_input<sum>},
      {"ReduceSumSquare", 1, axes_as_attribute<sum_of_squares>},
      {"ReduceSumSquare", 18, axes_as_input<sum_of_squares>},
  };
}

} // namespace sartor::onnx
