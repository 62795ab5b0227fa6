#include "npu/lower/expansions.h"

#include "graph/spatial/geometry.h"
#include "graph/spatial/interpolation.h"
#include "npu/lower/emitter.h"

#include <numbers>

namespace sartor::tosa {
namespace {

void expect_small(std::string_view what, const Dim &elements) {
  constexpr int64_t most = 1 << 24;
  if (elements.value() > most)
    throw Inexpressible{message("at most ", most, " ", what), to_text(elements)};
}

Tensor as_float(const Tensor &x) {
  return is_half_float(x.dtype()) ? astype(x, DType::float32) : x;
}

Tensor combined(ReduceKind kind, const Tensor &a, const Tensor &b) {
  if (kind == ReduceKind::sum) return a + b;
  if (kind == ReduceKind::prod) return a * b;
  if (kind != ReduceKind::logsumexp) return kind == ReduceKind::max ? maximum(a, b) : minimum(a, b);
  Tensor larger = maximum(a, b);
  Tensor rest = log1p(exp(minimum(a, b) - larger));
  return where(isinf(larger), larger, larger + rest);
}

Tensor identity_like(const Tensor &x, ReduceKind kind) {
  // The limits of an int64 would not fit the int32 that holds it.
  DType held = x.dtype() == DType::int64 ? DType::int32 : x.dtype();
  return constant(graph_of(x), converted(identity_of(kind, held), x.dtype()));
}

} // namespace

Tensor cut_to(const Tensor &x, const Shape &shape) {
  return x.shape() == shape ? x : slice(x, Shape(shape.size(), 0), shape);
}

// POW is undefined for a negative base, an infinity, a NaN, and 0 to the power 0.
Tensor expand_power(const Tensor &base, const Tensor &exponent) {
  Tensor x = as_float(base);
  Tensor y = as_float(exponent);
  Tensor size = abs(x);
  Tensor magnitude = exp(log(size) * y);
  magnitude = where(equal(size, 1), 1, magnitude);
  Tensor is_whole = equal(floor(y), y);
  Tensor is_even = equal(floor(y * 0.5) * 2, y);
  Tensor is_odd = logical_and(is_whole, logical_not(is_even));
  Tensor is_negated = logical_and(signbit(x), is_odd);
  Tensor result = where(is_negated, -magnitude, magnitude);
  Tensor is_negative = less(x, 0);
  is_negative = logical_and(is_negative, less(-infinity, x));
  result = where(logical_and(is_negative, logical_not(is_whole)),
                 std::numeric_limits<double>::quiet_NaN(), result);
  return astype(where(equal(y, 0), 1, result), base.dtype());
}

Tensor expand_arctan2(const Tensor &rise, const Tensor &run) {
  Tensor y = as_float(rise);
  Tensor x = as_float(run);
  Tensor height = abs(y);
  Tensor width = abs(x);
  Tensor larger = maximum(height, width);
  Tensor t = minimum(height, width) / larger;
  t = where(equal(height, width), 1, t);
  t = where(equal(larger, 0), 0, t);
  // Halving the angle twice brings the tangent below 0.2, where five terms of the series suffice.
  for (int i = 0; i < 2; ++i) t = t / (sqrt(t * t + 1) + 1);
  Tensor squared = t * t;
  Tensor series = squared * (4.0 / 9);
  for (double term : {-4.0 / 7, 4.0 / 5, -4.0 / 3}) series = (series + term) * squared;
  Tensor angle = (series + 4) * t;
  Tensor is_steep = less(width, height);
  angle = where(is_steep, std::numbers::pi / 2 - angle, angle);
  Tensor is_behind = signbit(x);
  angle = where(is_behind, std::numbers::pi - angle, angle);
  Tensor is_below = signbit(y);
  return astype(where(is_below, -angle, angle), rise.dtype());
}

// A log-step scan: each step combines partial results twice as far apart as the step before.
Tensor expand_prefix_scan(const ops::PrefixScan &op) {
  Tensor totals = as_float(op.x);
  Tensor nothing = identity_like(totals, op.kind);
  auto shifted = [&](int64_t distance) {
    Shape in(op.x.rank(), 0), out = in;
    in[op.axis] = distance;
    out[op.axis] = -distance;
    return op.reverse ? pad_ends(totals, nothing, out, in) : pad_ends(totals, nothing, in, out);
  };
  for (int64_t distance = 1; distance < op.x.dim(op.axis).value(); distance *= 2)
    totals = combined(op.kind, totals, shifted(distance));
  return astype(op.exclusive ? shifted(1) : totals, op.x.dtype());
}

Tensor expand_windows(const ops::SlidingWindows &op) {
  int64_t axes = std::ssize(op.kernel);
  Graph graph = graph_of(op.x);
  Tensor y = op.x;
  for (int64_t i = axes - 1; i >= 0; --i) {
    Tensor starts = expand_dims(iota(graph, op.output[i]) * op.strides[i], 1);
    y = take(y, starts + iota(graph, op.kernel[i]) * op.dilations[i], i + 1);
  }
  Ints order{0};
  for (int64_t first : {1, 2})
    for (int64_t i = 0; i < axes; ++i) order.push_back(first + 2 * i);
  return transpose(y, joined(order, Ints{2 * axes + 1}));
}

Tensor expand_pool(const ops::Pool &op) {
  auto g = WindowGeometry::of(op, op.kernel);
  Tensor windows = windows_of(op.x, g, identity_like(op.x, op.kind));
  return reshape(reduce(windows, op.kind, axis_range(g.axes() + 1, 2 * g.axes() + 1)),
                 op.infer().shape);
}

Tensor expand_matmul(const Tensor &a, const Tensor &b) {
  Tensor rows = expand_dims(a, -1);
  Tensor products = rows * expand_dims(b, -3);
  expect_small("products in a matmul of integers that are not 8 bits wide",
               element_count(products.shape()));
  return sum(products, -2);
}

// Rank sort: an element's position is the number of elements that sort before it.
Tensor expand_order(const ops::OrderRows &op) {
  Graph graph = graph_of(op.x);
  Dim length = op.x.dim(-1);
  expect_small("comparisons in a sort", element_count(op.x.shape()) * length);
  Tensor rows =
      reshape(op.x.dtype() == DType::boolean ? astype(op.x, DType::int32) : op.x, {-1, length});
  Tensor own = expand_dims(rows, 2);
  Tensor other = expand_dims(rows, 1);
  Tensor is_before = op.descending ? less(own, other) : less(other, own);
  Tensor is_tied = equal(own, other);
  if (is_float(rows.dtype())) {
    Tensor is_nan = isnan(own);
    Tensor is_other_nan = isnan(other);
    is_before = logical_or(is_before, logical_and(is_nan, logical_not(is_other_nan)));
    is_tied = logical_or(is_tied, logical_and(is_nan, is_other_nan));
  }
  Tensor index = counting(graph, length, DType::int32);
  is_before = logical_or(is_before, logical_and(is_tied, less(index, expand_dims(index, 1))));
  Tensor places = expand_dims(sum(astype(is_before, DType::int32), 2), 1);
  Tensor is_found = equal(places, counting(graph, op.count, DType::int32, 2));
  return reshape(astype(max(where(is_found, index, 0), 2), DType::int64), op.infer().shape);
}

// SCATTER is undefined for a repeated index, so each entry is compared with every update.
Tensor expand_scatter_update(const ops::ScatterUpdate &op) {
  const Dim &length = op.x.dim(op.axis);
  expect_small("pairs of an entry and an update in a scatter",
               element_count(op.updates.shape()) * length);
  int64_t along = op.axis + 1;
  Tensor indices = astype(op.indices, DType::int32);
  indices = reshape(indices, joined(Shape(op.x.rank() - indices.rank(), 1), indices.shape()));
  Tensor is_counted_back = less(indices, 0);
  indices = expand_dims(where(is_counted_back, indices + length, indices), op.axis);
  Tensor is_hit =
      equal(indices, counting(graph_of(op.x), length, DType::int32, op.x.rank() + 1 - op.axis));
  if (op.kind != ReduceKind::set) {
    Tensor nothing = identity_like(op.x, op.kind);
    Tensor terms = where(is_hit, expand_dims(op.updates, op.axis), nothing);
    return combined(op.kind, op.x, reshape(reduce(terms, op.kind, {along}), op.x.shape()));
  }
  Tensor turns =
      counting(graph_of(op.x), op.updates.dim(op.axis), DType::int32, op.x.rank() - op.axis);
  Tensor last = max(where(is_hit, turns, -1), along);
  Tensor is_kept = less(last, 0);
  return where(is_kept, op.x, take_along_axis(op.updates, maximum(last, 0), op.axis));
}

Tensor expand_fourier(const ops::FourierRows &op) {
  int64_t length = op.x.dim(-2).value();
  expect_small("entries in the matrix of a transform that FFT2D does not have",
               Dim(length) * length * 4);
  std::vector<double> matrix;
  for_each_index({length, 2, length, 2}, [&](const Ints &at) {
    double angle = (op.inverse ? 2 : -2) * std::numbers::pi *
                   static_cast<double>(at[0] * at[2] % length) / static_cast<double>(length);
    matrix.push_back(at[1] == at[3] ? std::cos(angle)
                     : at[1] == 0   ? std::sin(angle)
                                    : -std::sin(angle));
  });
  Tensor rows = reshape(op.x, {-1, 2 * length});
  return reshape(
      matmul(rows, converted(Array::from(matrix, {2 * length, 2 * length}), op.x.dtype())),
      op.x.shape());
}

} // namespace sartor::tosa
