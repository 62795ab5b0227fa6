// Pools, with fixed and with adaptive windows.
#include "import/torch/rules.h"

#include "graph/spatial/geometry.h"
#include "graph/spatial/interpolation.h"
#include "import/common/indexing.h"
#include "support/integer.h"
#include "support/shape/polynomial.h"

namespace sartor::torch {
namespace {

/// Applies `pool` to `x` with a batch axis, which `x` and the results may lack.
template <typename Pool>
Tensors pooled_as_batch(const Tensor &x, int64_t spatial, Pool pool) {
  if (x.rank() == spatial + 2) return pool(x);
  Tensors results = pool(expand_dims(x, 0));
  for (Tensor &y : results) y = squeeze(y, 0);
  return results;
}

struct PoolWindows {
  Ints kernel, strides;
  Shape pads = {};
  Ints dilations = {};
  bool ceil_mode = false;
};

/// The strides default to the kernel.
PoolWindows pool_windows(Call &n, int64_t spatial) {
  Ints kernel = n.per_axis("kernel_size", spatial, 1);
  Shape side = to_shape(n.per_axis("padding", spatial, 0));
  return {kernel, n.integers("stride").empty() ? kernel : n.per_axis("stride", spatial, 1),
          joined(side, side), n.per_axis("dilation", spatial, 1), n.flag("ceil_mode")};
}

/// PyTorch's indices count within each channel.
Tensors window_maxima(const Tensor &x, const PoolWindows &w, bool with_indices) {
  if (!with_indices) return {max_pool(x, w.kernel, {w.strides, w.pads, w.dilations, w.ceil_mode})};
  Tensors results =
      max_pool_with_indices(x, w.kernel, {w.strides, w.pads, w.dilations, w.ceil_mode});
  results[1] = remainder(results[1], Dim::max(element_count(sublist(x.shape(), 2, x.rank())), 1));
  return results;
}

template <int64_t Spatial>
Results import_max_pool(Call &n) {
  return pooled_as_batch(n.input(), Spatial, [&](const Tensor &x) {
    return window_maxima(x, pool_windows(n, Spatial), n.needs(1));
  });
}

Tensor window_sums(const Tensor &x, const PoolWindows &w) {
  WindowGeometry g(ImageShape::of(x).spatial, to_shape(w.kernel),
                   {w.strides, w.pads, w.dilations, "explicit"}, w.ceil_mode);
  Shape pads = joined(g.before, g.reached_after());
  return average_pool(x, w.kernel, {w.strides, pads, {}, false, true}) * g.taps();
}

template <int64_t Spatial>
Results import_avg_pool(Call &n) {
  PoolWindows w = pool_windows(n, Spatial);
  bool counts_pads = n.flag("count_include_pad", true), is_whole = !is_float(n.result_type());
  Tensor input = is_whole ? n.converted("self", DType::float64) : n.operand();
  return pooled_as_batch(input, Spatial, [&](const Tensor &x) -> Tensors {
    Tensor y = n.has("divisor_override")
                   ? window_sums(x, w) / n.size("divisor_override")
                   : average_pool(x, w.kernel, {w.strides, w.pads, {}, w.ceil_mode, counts_pads});
    // The cast truncates, so a whole quotient must not be a rounding error too small.
    return {is_whole ? y * (1 + 0x1p-48) : y};
  });
}

/// The adaptive windows as those of a plain pool, if they are evenly spaced and of one size.
std::optional<PoolWindows> regular_windows(const Shape &input, const Shape &output) {
  std::optional<Ints> from = to_static(input), to = to_static(output);
  if (!from || !to || contains(*to, 0)) return std::nullopt;
  PoolWindows w;
  for (size_t i = 0; i < from->size(); ++i) {
    int64_t size = (*from)[i], count = (*to)[i];
    if (count > size || size % count > 1) return std::nullopt;
    w.kernel.push_back(ceil_divide(size, count));
    w.strides.push_back(size / count);
  }
  return w;
}

/// The taps of `count` adaptive windows on an axis. A short window repeats its last pixel, with a
/// weight of 0.
Taps adaptive_taps(const Graph &graph, const Dim &size, const Dim &count) {
  Dim parts = Dim::max(count, 1);
  Tensor window = iota(graph, count), start = floor_divide(window * size, parts);
  Tensor last = floor_divide(window * size + (size - 1), parts), length = last - start + 1;
  Dim longest = ceil_divide(size, parts) + Dim::min(size % parts, 1);
  Tensor positions = start + counting(graph, longest, DType::int64, 2);
  Tensor shares = reciprocal(astype(length, DType::float64));
  return {minimum(positions, last), where(less_equal(positions, last), shares, 0)};
}

Shape adaptive_sizes(Call &n, int64_t spatial) {
  Shape sizes = n.sizes("output_size");
  if (sizes.size() == 1) sizes.resize(spatial, Dim(sizes[0]));
  expect_length("output_size", sizes, spatial);
  return sizes;
}

template <int64_t Spatial>
Results import_adaptive_avg_pool(Call &n) {
  Shape sizes = adaptive_sizes(n, Spatial);
  return pooled_as_batch(n.operand(), Spatial, [&](Tensor x) -> Tensors {
    if (sizes == Shape(Spatial, 1)) return {mean(x, axis_range(2, x.rank()), true)};
    Shape input = ImageShape::of(x).spatial;
    if (input == sizes) return {x};
    if (std::optional<PoolWindows> w = regular_windows(input, sizes))
      return {average_pool(x, w->kernel, {w->strides})};
    for (int64_t i = 0; i < Spatial; ++i)
      if (sizes[i] == 1)
        x = mean(x, i + 2, true);
      else if (sizes[i] != input[i])
        x = blend(x, i + 2, adaptive_taps(n.graph, input[i], sizes[i]));
    return {x};
  });
}

template <int64_t Spatial>
Results import_adaptive_max_pool(Call &n) {
  Shape sizes = adaptive_sizes(n, Spatial);
  return pooled_as_batch(n.input(), Spatial, [&](Tensor x) -> Tensors {
    Shape input = ImageShape::of(x).spatial;
    if (sizes == Shape(Spatial, 1) && !n.needs(1)) return {max(x, axis_range(2, x.rank()), true)};
    if (std::optional<PoolWindows> w = regular_windows(input, sizes))
      return window_maxima(x, *w, n.needs(1));
    Tensor pixels = broadcast_to(reshape(iota(n.graph, element_count(input)), input), x.shape());
    // From the last axis back, so that of equal elements the first in row-major order wins.
    for (int64_t axis = x.rank() - 1; axis >= 2; --axis) {
      Tensor positions = adaptive_taps(n.graph, x.dim(axis), sizes[axis - 2]).positions;
      Tensor windows = take(x, positions, axis);
      x = max(windows, axis);
      if (!n.needs(1)) continue;
      Tensor best = argmax(windows, axis, true);
      pixels = squeeze(take_along_axis(take(pixels, positions, axis), best, axis), axis);
    }
    return n.needs(1) ? Tensors{x, pixels} : Tensors{x};
  });
}

/// Each channel's windows start at pseudo-random steps, which one sample for each axis decides.
template <int64_t Spatial>
Results import_fractional_max_pool(Call &n) {
  Ints kernel = n.per_axis("kernel_size", Spatial, 1);
  Shape sizes = adaptive_sizes(n, Spatial);
  return pooled_as_batch(n.input(), Spatial, [&](const Tensor &x) {
    Tensor samples = slice(n.converted("random_samples", x.dtype()), {0}, {x.dim(0)});
    Tensors results = window_maxima(x, {kernel, Ints(Spatial, 1)}, n.needs(1));
    for (int64_t i = 0; i < Spatial; ++i) {
      // In two axes the samples list the last axis first, and in three they do not.
      Tensor sample =
          expand_dims(entry_along(samples, 2, Spatial == 2 ? 1 - i : i), axis_range(2, x.rank()));
      Dim last = x.dim(i + 2) - kernel[i];
      Tensor step =
          number_tensor(n.graph, Value::of_integer(last), x.dtype()) / Dim::max(sizes[i] - 1, 1);
      Tensor window = counting(n.graph, sizes[i], x.dtype(), Spatial - i);
      Tensor origin = trunc(sample * step), starts = trunc((window + sample) * step) - origin;
      starts = astype(where(equal(window, sizes[i] - 1), last, starts), DType::int64);
      for (Tensor &y : results) y = take_along_axis(y, starts, i + 2);
    }
    return results;
  });
}

Results import_max_unpool(Call &n) {
  n.ignore({"stride", "padding"});
  Tensor x = n.input();
  Shape sizes = n.sizes("output_size");
  int64_t axis = x.rank() - std::ssize(sizes);
  Dim pixels = element_count(sizes);
  Tensor places = without_wrapping(flatten(n.input("indices"), axis), pixels);
  Tensor zeros = filled_as(x, with_axes_replaced(x.shape(), axis, x.rank(), {pixels}));
  return reshape(scatter_along_axis(zeros, places, flatten(x, axis)),
                 with_axes_replaced(x.shape(), axis, x.rank(), sizes));
}

} // namespace

std::vector<Rule> pooling_rules() {
  return {
      {"aten._adaptive_avg_pool2d", import_adaptive_avg_pool<2>},
      {"aten._adaptive_avg_pool3d", import_adaptive_avg_pool<3>},
      {"aten.adaptive_avg_pool1d", import_adaptive_avg_pool<1>},
      {"aten.adaptive_avg_pool2d", import_adaptive_avg_pool<2>},
      {"aten.adaptive_avg_pool3d", import_adaptive_avg_pool<3>},
      {"aten.adaptive_max_pool1d", import_adaptive_max_pool<1>},
      {"aten.adaptive_max_pool2d", import_adaptive_max_pool<2>},
      {"aten.adaptive_max_pool3d", import_adaptive_max_pool<3>},
      {"aten.avg_pool1d", import_avg_pool<1>},
      {"aten.avg_pool2d", import_avg_pool<2>},
      {"aten.avg_pool3d", import_avg_pool<3>},
      {"aten.fractional_max_pool2d", import_fractional_max_pool<2>},
      {"aten.fractional_max_pool3d", import_fractional_max_pool<3>},
      {"aten.max_pool1d", import_max_pool<1>},
      {"aten.max_pool1d_with_indices", import_max_pool<1>},
      {"aten.max_pool2d", import_max_pool<2>},
      {"aten.max_pool2d_with_indices", import_max_pool<2>},
      {"aten.max_pool3d", import_max_pool<3>},
      {"aten.max_pool3d_with_indices", import_max_pool<3>},
      {"aten.max_unpool2d", import_max_unpool},
      {"aten.max_unpool3d", import_max_unpool},
  };
}

} // namespace sartor::torch
