#include "graph/spatial/interpolation.h"

#include "graph/spatial/geometry.h"

namespace sartor {
namespace {

// Up to this many taps are unrolled, so that they fuse into one loop with the ops that follow.
constexpr int64_t max_expanded_taps = 8;

/// The cubic convolution kernel of Keys, at distances from 0 up.
Tensor cubic_weights(const Tensor &distance, double a) {
  Tensor squared = square(distance);
  Tensor inner = (distance * (a + 2) - (a + 3)) * squared + 1;
  Tensor from_end = minimum(distance, 2) - 2;
  Tensor scaled = square(from_end) * a;
  Tensor outer = scaled * (distance - 1);
  return where(less(distance, 1), inner, outer);
}

} // namespace

Taps Taps::single(const Tensor &positions, DType dtype) {
  Tensor tap = expand_dims(positions, 0);
  return {tap, broadcast_to(astype(scalar_like(positions, 1), dtype), tap.shape())};
}

Taps Taps::clamped(const Dim &size) const { return {clip(positions, 0, size - 1), weights}; }

Taps Taps::without_outside(const Dim &size) const {
  Taps inside = clamped(size);
  return inside.only_where(equal(inside.positions, positions));
}

Taps Taps::reflected(const Dim &size, bool repeats_edge) const {
  Dim period = Dim::max(size * 2 - (repeats_edge ? 0 : 2), 1);
  Tensor phase = remainder(positions, period);
  return {minimum(phase, (repeats_edge ? period - 1 : period) - phase), weights};
}

Taps Taps::only_where(const Tensor &condition) const {
  return {positions, where(condition, weights, 0)};
}

Taps Taps::crossed(const Taps &inner, const Dim &size) const {
  auto merged = [](const Tensor &pairs) {
    return reshape(
        pairs, joined(Shape{pairs.dim(0) * pairs.dim(1)}, sublist(pairs.shape(), 2, pairs.rank())));
  };
  Tensor line_starts = expand_dims(positions * size, 1);
  return {merged(line_starts + inner.positions), merged(expand_dims(weights, 1) * inner.weights)};
}

Taps Filter::taps(const Tensor &coordinates) const {
  if (mode != "nearest") return taps(coordinates, radius(), 1);
  return Taps::single(astype(rint(coordinates), DType::int64), coordinates.dtype());
}

Taps Filter::taps(const Tensor &coordinates, const Dim &reach, const Operand &squeeze) const {
  Tensor offsets =
      counting(graph_of(coordinates), reach * 2, coordinates.dtype(), coordinates.rank() + 1) -
      (reach - 1);
  Tensor pixels = floor(coordinates) + offsets;
  // With `abs` and `maximum`, a point right on a pixel would get no slope, or half of one.
  Tensor side = where(less_equal(offsets, 0), -1, scalar_like(offsets, 1));
  Tensor distance = (pixels - coordinates) * side * squeeze;
  return {astype(pixels, DType::int64),
          mode == "cubic" ? cubic_weights(distance, cubic_coefficient) : clip(1 - distance, 0)};
}

Tensor spaced_points(const Tensor &index, const Dim &count, const Tensor &start, const Tensor &end,
                     const Dim &size) {
  Dim gaps = Dim::max(count - 1, 1);
  Tensor step = (index * 2 + (gaps - (count - 1))) / 2;
  // In this form, a point on an edge is not rounded to outside it.
  Tensor from_start = (gaps - step) * start;
  return (from_start + step * end) * (size - 1) / gaps;
}

Tensor pixel_rows(const Tensor &x) {
  ImageShape image = ImageShape::of(x);
  Tensor pixels = to_channels_last(x);
  // Force a copy: in a view the channels would lie a plane apart, and each tap would be a gather.
  if (is_float(x.dtype()) && image.channels != 1) pixels = bit_cast(pixels, x.dtype());
  return reshape(pixels, {image.batch * element_count(image.spatial), image.channels});
}

void expect_blendable(const Tensor &x) {
  if (!is_float(x.dtype()) && !is_integer(x.dtype()))
    fail("interpolation needs real numbers, got ", x.type());
}

DType blending_type(const Tensor &x) {
  if (is_float(x.dtype())) return x.dtype();
  return dtype_size(x.dtype()) <= 2 ? DType::float32 : DType::float64;
}

Tensor rounded_to(const Tensor &x, DType dtype) {
  return astype(is_integer(dtype) ? rint(x) : x, dtype);
}

Tensor blend(const Tensor &x, int64_t axis, const Taps &taps, ReduceKind kind) {
  Tensor weights = reshape(astype(taps.weights, blending_type(x)),
                           joined(taps.weights.shape(), Shape(x.rank() - axis - 1, 1)));
  Tensor is_unused = equal(weights, 0);
  // An infinity or a NaN must not spread through a tap of zero weight.
  auto terms = [&](const Tensor &positions, const Tensor &weight, const Tensor &unused) {
    Tensor pixels = take(x, positions, axis);
    return weighted(is_float(x.dtype()) ? pixels : astype(pixels, weight.dtype()), weight, unused);
  };
  const Dim &count = taps.positions.dim(0);
  if (!count.is_constant() || count == 0 || count.value() > max_expanded_taps)
    return squeeze(reduce(terms(taps.positions, weights, is_unused), kind, {axis}), axis);
  Tensor total;
  for (int64_t tap = 0; tap < count.value(); ++tap) {
    std::array parts{entry_along(taps.positions, 0, tap), entry_along(weights, 0, tap),
                     entry_along(is_unused, 0, tap)};
    Tensor term = terms(parts[0], parts[1], parts[2]);
    total = !total ? term : kind == ReduceKind::sum ? total + term : maximum(total, term);
  }
  return total;
}

Tensor take_each(const Tensor &x, const std::map<int64_t, Tensor> &picks) {
  Tensor y = x;
  for (auto pick = picks.begin(); pick != picks.end();) {
    int64_t first = pick->first;
    int64_t end = first + 1;
    Tensor places = pick->second;
    for (++pick; pick != picks.end() && pick->first == end; ++pick, ++end)
      places = expand_dims(places * x.dim(end), -1) + pick->second;
    Shape merged =
        joined(sublist(y.shape(), 0, first), Shape{element_count(sublist(y.shape(), first, end))},
               sublist(y.shape(), end, y.rank()));
    y = take(reshape(y, merged), places, first);
  }
  return y;
}

Tensor entry_along(const Tensor &x, int64_t axis, int64_t index) {
  return squeeze(slice(x, {index}, {index + 1}, {axis}), axis);
}

Tensor counting(const Graph &graph, const Dim &count, DType dtype, int64_t rank) {
  return reshape(astype(iota(graph, count), dtype), joined(Shape{count}, Shape(rank - 1, 1)));
}

} // namespace sartor
