// Reductions and scans.
#include "import/torch/rules.h"

namespace sartor::torch {
namespace {

using ReduceOp = Tensor (*)(const Operand &, const Axes &, bool);
using ScanOp = Tensor (*)(const Operand &, const Axes &, bool, bool);

/// The name of the reduced tensor, which differs for the `prims` ops.
std::string_view reduced_name(Call &n) {
  n.ignore({"output_dtype"});
  return n.has("inp") ? "inp" : "self";
}

Tensor reduced_by(ReduceOp op, Call &n, const Tensor &x) {
  return op(x, reduced_axes(n, x), n.flag("keepdim"));
}

template <ReduceOp Op>
Results reduction(Call &n) {
  return reduced_by(Op, n, n.operand(reduced_name(n)));
}

Results import_sum(Call &n) {
  if (n.result_type() != DType::boolean) return reduction<sum>(n);
  return reduced_by(any, n, n.converted(reduced_name(n), DType::boolean));
}

/// Unlike the other reductions, these reduce nothing for an empty list of axes.
template <ReduceOp Op>
Results logical_reduction(Call &n) {
  Tensor x = n.converted("self", DType::boolean);
  n.ignore({"keepdim"});
  return n.has("dim") && n.sizes("dim").empty() ? x : reduced_by(Op, n, x);
}

template <ReduceOp Find>
Results index_of_extreme(Call &n) {
  return reduced_by(Find, n, n.converted("self", working_type(n.input().dtype())));
}

template <ReduceOp Op, ReduceOp Find>
Results extreme(Call &n) {
  Tensor x = n.operand();
  return Tensors{reduced_by(Op, n, x), n.needs(1) ? reduced_by(Find, n, x) : Tensor()};
}

Results import_aminmax(Call &n) {
  Tensor x = n.operand();
  return Tensors{reduced_by(min, n, x), reduced_by(max, n, x)};
}

Results import_count_nonzero(Call &n) {
  return reduced_by(sum, n, astype(n.converted("self", DType::boolean), DType::int64));
}

Results import_nansum(Call &n) {
  Tensor x = n.input();
  if (is_float(x.dtype())) x = where(isnan(x), 0, x);
  return reduced_by(sum, n,
                    with_dtype(with_dtype(x, n.result_type()), working_type(n.result_type())));
}

Results import_nanmean(Call &n) {
  Tensor x = n.operand(), count = reduced_by(sum, n, astype(equal(x, x), x.dtype()));
  return import_nansum(n).values[0].tensor / count;
}

/// Gives the variance or the deviation, and then the mean.
template <bool IsDeviation>
Results spread_and_mean(Call &n) {
  Tensor x = n.operand(reduced_name(n)), variance = reduced_by(var, n, x);
  if (double correction = n.real("correction", n.flag("unbiased", true) ? 1 : 0); correction != 0) {
    Dim size = element_count(permute(x.shape(), resolve_axes(reduced_axes(n, x), x.rank())));
    Tensor count = number_tensor(n.graph, Value::of_integer(size), x.dtype());
    variance = variance * (count / maximum(count - correction, 0));
  }
  return Tensors{IsDeviation ? sqrt(variance) : variance,
                 n.needs(1) ? reduced_by(mean, n, x) : Tensor()};
}

Tensor scanned(ScanOp op, Call &n, const Tensor &x) {
  int64_t axis = n.axis("dim", x.rank());
  return x.rank() == 0 ? x : op(x, axis, false, false);
}

template <ScanOp Op>
Results running_total(Call &n) {
  return scanned(Op, n, n.operand());
}

/// The index is that of the last element to equal the running extreme, or of the last NaN.
template <ScanOp Op>
Results running_extreme(Call &n) {
  Tensor x = n.operand(), values = scanned(Op, n, x);
  if (!n.needs(1)) return values;
  if (x.rank() == 0)
    return Tensors{values, number_tensor(n.graph, Value::of_integer(0), DType::int64)};
  Tensor positions = positions_along(x, n.axis("dim", x.rank())), is_nan = not_equal(x, x);
  return Tensors{values,
                 scanned(cummax, n, where(logical_or(equal(x, values), is_nan), positions, 0))};
}

Results import_diff(Call &n) {
  int64_t axis = n.axis("dim", n.input().rank(), -1), order = n.integer("n", 1);
  Tensors parts;
  for (const char *name : {"prepend", "self", "append"})
    if (n.has(name)) parts.push_back(n.converted(name, n.result_type()));
  if (order == 0) return n.input();
  Tensor x = concatenate(parts, axis);
  for (; order > 0 && x.dim(axis) != 0; --order) {
    Tensor later = slice(x, {1}, {INT64_MAX}, {axis}), earlier = slice(x, {0}, {-1}, {axis});
    x = x.dtype() == DType::boolean ? logical_xor(later, earlier) : later - earlier;
  }
  return x;
}

Results import_sum_to_size(Call &n) {
  // With nothing to sum, the op gives its input itself, and so shares its memory.
  if (n.sizes("size") == n.input().shape()) return n.first();
  return sum_to(n.operand(), n.sizes("size"));
}

} // namespace

Axes reduced_axes(Call &n, const Tensor &x) {
  Ints axes = n.integers(n.has("dims") ? "dims" : "dim");
  return axes.empty() || x.rank() == 0 ? Axes() : Axes(axes);
}

std::vector<Rule> reduce_rules() {
  return {
      {"aten.all", logical_reduction<all>},
      {"aten.amax", reduction<max>},
      {"aten.amin", reduction<min>},
      {"aten.aminmax", import_aminmax},
      {"aten.any", logical_reduction<any>},
      {"aten.argmax", index_of_extreme<argmax>},
      {"aten.argmin", index_of_extreme<argmin>},
      {"aten.count_nonzero", import_count_nonzero},
      {"aten.cummax", running_extreme<cummax>},
      {"aten.cummin", running_extreme<cummin>},
      {"aten.cumprod", running_total<cumprod>},
      {"aten.cumsum", running_total<cumsum>},
      {"aten.diff", import_diff},
      {"aten.logcumsumexp", running_total<logcumsumexp>},
      {"aten.logsumexp", reduction<logsumexp>},
      {"aten.max", extreme<max, argmax>},
      {"aten.mean", reduction<mean>},
      {"aten.min", extreme<min, argmin>},
      {"aten.nanmean", import_nanmean},
      {"aten.nansum", import_nansum},
      {"aten.prod", reduction<prod>},
      {"aten.special_logsumexp", reduction<logsumexp>},
      {"aten.std", spread_and_mean<true>},
      {"aten.std_mean", spread_and_mean<true>},
      {"aten.sum", import_sum},
      {"aten.sum_to_size", import_sum_to_size},
      {"aten.var", spread_and_mean<false>},
      {"aten.var_mean", spread_and_mean<false>},
      {"prims.amax", reduction<max>},
      {"prims.amin", reduction<min>},
      {"prims.sum", import_sum},
      {"prims.var", spread_and_mean<false>},
  };
}

} // namespace sartor::torch
