#include "import/common/computed_sizes.h"

#include "graph/ops/ranges.h"
#include "graph/rules.h"
#include "support/dtype/element.h"
#include "support/integer.h"
#include "support/shape/polynomial.h"

namespace sartor {
namespace {

/// For sizes known only at run time, any of which may be the special value 0 or -1.
Shape resolved_in_run(const Tensor &x, Shape shape, const Shape &kept) {
  Graph graph = graph_of(x);
  Shape is_open;
  Dim others = 1;
  Dim open_count = 0;
  for (size_t i = 0; i < shape.size(); ++i) {
    is_open.push_back(indicator(shape[i], -1));
    if (i < kept.size()) shape[i] = shape[i] + indicator(shape[i], 0) * kept[i];
    others = others * Dim::max(shape[i], is_open[i]);
    open_count = open_count + is_open[i];
  }
  add_check(graph, {Relation::at_most, open_count, 1,
                    "the sizes that are -1 ({}) must number {} at most"});
  add_check(graph, {Relation::at_most, open_count, others,
                    "a size of -1 needs the others to multiply to {} or more, got {}"});
  for (size_t i = 0; i < shape.size(); ++i) {
    shape[i] = shape[i] + is_open[i] * (element_count(x.shape()) / others + 1);
    // A plain symbol keeps the expressions of later ops short.
    if (depends_on_data(shape[i])) shape[i] = bind_sizes(sizes(graph, {shape[i]}))[0];
  }
  return shape;
}

/// The value of a constant that is a whole number of moderate size.
std::optional<int64_t> whole_constant(KnownValues &known, const Tensor &x) {
  std::optional<Array> elements = known.constant(x);
  if (!elements) return std::nullopt;
  auto value = get_element<double>(*elements, 0);
  if (value != std::floor(value) || std::abs(value) > INT32_MAX) return std::nullopt;
  return static_cast<int64_t>(value);
}

/// A bound as an int64 tensor, if it is an integer or a size that was cast to a float.
Tensor whole_bound(KnownValues &known, const Tensor &x) {
  if (is_integer(x.dtype())) return astype(x, DType::int64);
  if (std::optional<int64_t> value = whole_constant(known, x))
    return constant(graph_of(x), Array::scalar(*value));
  Tensor source = x;
  while (auto view = match<ops::Squeeze>(source)) source = view->x;
  auto cast = match<ops::Astype>(source);
  bool is_exact = cast && is_signed_integer(cast->x.dtype()) && dtype_size(x.dtype()) >= 4;
  return is_exact ? astype(cast->x, DType::int64) : Tensor();
}

/// The element count as an expression over the bounds, so that it stays related to the symbolic
/// sizes in them.
std::optional<Dim> whole_count(KnownValues &known, const Tensor &start, const Tensor &stop,
                               std::optional<int64_t> step) {
  if (!step || (known.constant(start) && known.constant(stop))) return std::nullopt;
  Tensor low = whole_bound(known, start);
  Tensor high = whole_bound(known, stop);
  if (!low || !high) return std::nullopt;
  if (*step < 0) std::swap(low, high);
  return ceil_divide(known.bound_sizes(maximum(high, low) - low, false)[0], std::abs(*step));
}

} // namespace

Tensor with_folded_sizes(KnownValues &known, const Tensor &tensor) {
  std::optional<Shape> values = known.constant(tensor) ? std::nullopt : known.sizes(tensor);
  if (!values || match<ops::Sizes>(tensor) || std::ranges::any_of(*values, has_signed_symbol))
    return tensor;
  return astype(reshape(sizes(graph_of(tensor), *values), tensor.shape()), tensor.dtype());
}

Dim indicator(const Dim &size, int64_t value) {
  return 1 - Dim::min(Dim::max(size - value, value - size), 1);
}

Tensor reshape_by_sizes(const Tensor &x, Shape shape, const std::optional<Shape> &kept) {
  if (std::ranges::any_of(shape, has_signed_symbol))
    return reshape(x, resolved_in_run(x, shape, kept.value_or(Shape())));
  for (size_t i = 0; kept && i < shape.size(); ++i) {
    if (shape[i] == 0 && i >= kept->size())
      fail("a size of 0 needs an axis of ", x.type(), ", got ", shape);
    if (shape[i] == 0)
      shape[i] = (*kept)[i];
    else if (i < kept->size() && shape[i] != (*kept)[i] && !shape[i].is_constant())
      // A size that is 0 at run time would mean "keep the operand's size", which this path cannot
      // do.
      add_check(graph_of(x), {Relation::at_most, Dim::min((*kept)[i], 1), shape[i],
                              "a computed size must be {} or more, got {}"});
  }
  return reshape(x, shape);
}

Tensor as_matrix(const Tensor &x, int64_t axis) {
  if (axis != x.rank()) axis = normalize_axis(axis, x.rank());
  return reshape(x, {element_count(sublist(x.shape(), 0, axis)),
                     element_count(sublist(x.shape(), axis, x.rank()))});
}

Tensor range_of(KnownValues &known, const Tensor &start, const Tensor &stop, const Tensor &step) {
  std::optional<int64_t> whole_step = whole_constant(known, step);
  if (whole_step == 0) fail("the step must not be 0, got 0");
  std::optional<Dim> count = whole_count(known, start, stop, whole_step);
  if (!count) count = known.bound_sizes(range_count(start, stop, step), false)[0];
  return range_values(start, step, *count);
}

} // namespace sartor
