// Sorting, order statistics, and searches in sorted data.
#include "import/torch/rules.h"

#include "import/common/indexing.h"

namespace sartor::torch {
namespace {

/// Integers in the order of the floats `x`, with NaN as the largest. Sartor's own order has NaN
/// last in both directions.
Tensor descending_keys(const Tensor &x) {
  if (!is_float(x.dtype())) return x;
  bool is_wide = x.dtype() == DType::float64;
  int64_t highest = is_wide ? INT64_MAX : INT32_MAX;
  Tensor bits = bit_cast(with_dtype(stop_gradient(x), working_type(x.dtype())),
                         is_wide ? DType::int64 : DType::int32);
  Tensor magnitude = bitwise_and(bits, highest), negated = -magnitude;
  Tensor keys = where(less(bits, 0), negated, magnitude);
  return where(isnan(x), highest, keys);
}

/// Gives results of a scalar input, which are vectors of one element, its shape back.
Results shaped_for_scalar(Call &n, Tensors results) {
  if (n.input().rank() == 0)
    for (Tensor &y : results) y = reshape(y, {});
  return results;
}

/// The sorted values and their indices. The sort is always stable.
Tensors sorted_with_indices(Call &n, int64_t default_axis) {
  n.ignore({"stable"});
  Tensor x = at_least_vector(n.input());
  int64_t axis = n.axis("dim", x.rank(), default_axis);
  bool descending = n.flag("descending");
  Tensor order = argsort(descending ? descending_keys(x) : x, axis, descending);
  return {take_along_axis(x, order, axis), order};
}

Results import_topk(Call &n) {
  n.ignore({"sorted"});
  Tensor x = at_least_vector(n.input());
  int64_t axis = n.axis("dim", x.rank(), -1);
  bool largest = n.flag("largest", true);
  Dim k = n.size("k");
  if (n.input().rank() == 0) k = 1;
  Tensor order = top_k(largest ? descending_keys(x) : x, k, axis, largest)[1];
  return shaped_for_scalar(n, {take_along_axis(x, order, axis), order});
}

/// An op that picks among the sorted entries of an axis, or without `dim` of all elements.
struct SortedAxis {
  SortedAxis(Call &n, bool flattens)
      : x(flattens ? flatten(n.input()) : at_least_vector(n.input())),
        axis(n.axis("dim", x.rank(), -1)), size(x.dim(axis)), order(argsort(x, axis)),
        values(take_along_axis(x, order, axis)), shape(n.input().shape()) {
    bool keeps = n.flag("keepdim");
    if (flattens)
      shape.assign(keeps ? shape.size() : 0, 1);
    else if (!shape.empty())
      shape = with_axes_replaced(shape, axis, axis + 1, Shape(keeps ? 1 : 0, 1));
  }

  /// How many entries are not NaN.
  Tensor numbers() const {
    Tensor counted =
        is_float(x.dtype()) ? astype(equal(x, x), DType::int64) : filled_as(order, x.shape(), 1);
    return sum(counted, axis, true);
  }
  /// The value and the index of a rank, which has size 1 along the axis.
  Tensors at(const Tensor &rank) const {
    return {reshape(take_along_axis(values, rank, axis), shape),
            reshape(take_along_axis(order, rank, axis), shape)};
  }

  Tensor x;
  int64_t axis;
  Dim size;
  Tensor order, values;
  /// That of a result.
  Shape shape;
};

Results import_kthvalue(Call &n) {
  SortedAxis sorted(n, false);
  Tensor rank = filled_as(sorted.order, Shape(sorted.x.rank(), 1)) + (n.size("k") - 1);
  return sorted.at(without_wrapping(rank, sorted.size));
}

/// The lower of two middle values. Unless it `SkipsNan`, the first NaN wins.
template <bool SkipsNan>
Results import_median(Call &n) {
  if (!n.has("dim") && element_count(n.input().shape()) == 0)
    return number_tensor(n.graph, Value::of_real(NAN), n.result_type());
  SortedAxis sorted(n, !n.has("dim"));
  Tensor count = sorted.numbers(), middle = floor_divide(maximum(count - 1, 0), 2);
  return sorted.at(SkipsNan ? middle : where(less(count, sorted.size), count, middle));
}

/// The smallest of the most frequent values, and its last index.
Results import_mode(Call &n) {
  SortedAxis sorted(n, false);
  Tensor rank = positions_along(sorted.values, sorted.axis);
  Tensor previous = take(sorted.values, maximum(flatten(rank) - 1, 0), sorted.axis);
  Tensor run_start = cummax(where(equal(sorted.values, previous), 0, rank), sorted.axis);
  return sorted.at(argmax(rank - run_start, sorted.axis, true));
}

template <bool SkipsNan>
Results import_quantile(Call &n) {
  SortedAxis sorted(n, !n.has("dim"));
  std::string method = n.text("interpolation", "linear");
  expect_choice("interpolation", method, {"linear", "lower", "higher", "midpoint", "nearest"});
  Tensor q = n.converted("q", sorted.x.dtype()), count = sorted.numbers();
  Tensor levels = reshape(q, joined(Shape{element_count(q.shape())}, Shape(sorted.x.rank(), 1)));
  Tensor rank = levels * astype(maximum(count - 1, 0), q.dtype());
  if (!SkipsNan) rank = where(less(count, sorted.size), sorted.size - 1, rank);
  auto at = [&](const Tensor &whole) {
    Tensor index = without_wrapping(astype(whole, DType::int64), sorted.size);
    return take_along_axis(expand_dims(sorted.values, 0), index, sorted.axis + 1);
  };
  Tensor below = floor(rank);
  Tensor y = at(method == "higher" ? ceil(rank) : method == "nearest" ? rint(rank) : below);
  if (method == "linear" || method == "midpoint") {
    Tensor gap = at(ceil(rank)) - y;
    y = y + (method == "linear" ? gap * (rank - below) : gap * 0.5);
  }
  return reshape(y, joined(q.shape(), sorted.shape));
}

/// A binary search of each row of `values` in its row of `rows`.
Tensor insertion_points(const Tensor &rows, const Tensor &values, bool after_equals) {
  Tensor length = number_tensor(graph_of(rows), Value::of_integer(rows.dim(-1)), DType::int64);
  // Each answer lies between `first` and `first + left`.
  auto halved = [&](const Tensors &state) -> Tensors {
    const Tensor &first = state[0], &left = state[1];
    Tensor rest = floor_divide(left, 2), beyond = first + (left - rest);
    Tensor probe = rows.rank() == 1 ? take(rows, beyond - 1, 0) : take_along_axis(rows, beyond - 1);
    Tensor stays = after_equals ? greater(probe, values) : greater_equal(probe, values);
    return {where(stays, first, beyond), rest};
  };
  Tensors state{filled_as(length, values.shape()), length};
  if (!rows.dim(-1).is_constant())
    return build_while_loop([](const Tensors &s) { return greater(s[1], 0); }, halved, state,
                            {})[0];
  for (int64_t left = rows.dim(-1).value(); left > 0; left /= 2) state = halved(state);
  return state[0];
}

Results import_searchsorted(Call &n) {
  n.ignore({"out_int32"});
  Call::Name name = n.has("boundaries") ? "boundaries" : "sorted_sequence";
  DType dtype = working_type(n.promoted_type({name, "self"}));
  Tensor rows = n.converted(name, dtype), values = n.converted("self", dtype);
  if (n.has("sorter")) rows = take_along_axis(rows, n.input("sorter"));
  bool is_right = n.flag("right");
  return insertion_points(rows, values, n.text("side") == "right" || is_right);
}

Results import_isin(Call &n) {
  n.ignore({"assume_unique"});
  Call::Name elements = n.has("elements") ? "elements" : "element",
             tests = n.has("test_elements") ? "test_elements" : "test_element";
  DType dtype = working_type(n.promoted_type({elements, tests}));
  Tensor x = n.converted(elements, dtype), set = flatten(n.converted(tests, dtype)), found;
  constexpr int64_t max_scanned = 64;
  if (set.dim(0).is_constant() && set.dim(0).value() <= max_scanned) {
    found = any(equal(expand_dims(x, -1), set), -1);
  } else {
    // The search must not meet a NaN, and the added entry lets it end beyond the last.
    Tensor sorted = sort(set), keys = descending_keys(sorted);
    Tensor place = insertion_points(keys, descending_keys(x), false);
    found = equal(take(pad_ends(sorted, 0, {0}, {1}), place, 0), x);
    found = logical_and(found, less(place, set.dim(0)));
  }
  return n.flag("invert") ? logical_not(found) : found;
}

} // namespace

std::vector<Rule> sorting_rules() {
  return {
      {"aten.argsort",
       [](Call &n) { return shaped_for_scalar(n, {sorted_with_indices(n, -1)[1]}); }},
      {"aten.bucketize", import_searchsorted},
      {"aten.isin", import_isin},
      {"aten.kthvalue", import_kthvalue},
      {"aten.median", import_median<false>},
      {"aten.mode", import_mode},
      {"aten.msort", [](Call &n) { return shaped_for_scalar(n, {sorted_with_indices(n, 0)[0]}); }},
      {"aten.nanmedian", import_median<true>},
      {"aten.nanquantile", import_quantile<true>},
      {"aten.quantile", import_quantile<false>},
      {"aten.searchsorted", import_searchsorted},
      {"aten.sort", [](Call &n) { return shaped_for_scalar(n, sorted_with_indices(n, -1)); }},
      {"aten.topk", import_topk},
  };
}

} // namespace sartor::torch
