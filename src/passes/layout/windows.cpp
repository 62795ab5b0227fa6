#include "passes/layout/windows.h"

#include "graph/rewrite.h"
#include "graph/rules.h"
#include "passes/passes.h"

namespace sartor {
namespace {

constexpr int64_t max_shallow_channels = 7;
constexpr int64_t max_sliced_taps = 16;
constexpr int64_t max_sliced_stride = 2;
constexpr int64_t min_sliced_pixels = 16;

template <typename Op>
std::vector<WindowAxis> axes_of(const Op &op, const Ints &kernel) {
  std::vector<WindowAxis> axes;
  axes.reserve(kernel.size());
  for (int64_t i = 0; i < std::ssize(kernel); ++i)
    axes.push_back(
        {op.x.dim(i + 1), op.output[i], op.before[i], kernel[i], op.strides[i], op.dilations[i]});
  return axes;
}

/// Pads before any transpose of `x`, where padding is a plain copy of rows.
Tensor padded(const Tensor &x, const Shape &before, const Shape &after) {
  auto view = match<ops::Transpose>(x);
  if (!view) return pad_constant(x, 0, before, after);
  Ints order = permutation_of(*view);
  Ints back = inverse_permutation(order);
  return transpose(pad_constant(view->x, 0, permute(before, back), permute(after, back)), order);
}

/// Max pooling can replicate the edge instead of padding, provided that every window covers some
/// input.
bool can_repeat_edges(const WindowAxis &window) {
  return window.dilation == 1 && to_static({window.input, window.before}) &&
         window.before.value() < window.kernel && window.after().value() < window.kernel &&
         window.input != 0;
}

/// Pads `windows.size()` axes with one op, starting at `first_axis`.
Tensor pad_windows(const Tensor &x, double fill, int64_t first_axis,
                   const std::vector<WindowAxis> &windows) {
  if (std::ranges::none_of(windows, &WindowAxis::is_padded)) return x;
  Shape before(x.rank(), 0);
  Shape after = before;
  for (size_t i = 0; i < windows.size(); ++i) {
    before[first_axis + i] = windows[i].before;
    after[first_axis + i] = windows[i].after();
  }
  return pad_constant(x, fill, before, after);
}

/// Pools one axis, whose output size must be static. For a sum, `x` must already be padded.
Tensor pool_along(Tensor x, int64_t axis, const WindowAxis &window, bool sums) {
  bool picks_rows = !sums && axis + 1 < x.rank() && window.is_padded() && can_repeat_edges(window);
  if (!sums && !picks_rows)
    x = pad_windows(x, -std::numeric_limits<double>::infinity(), axis, {window});
  Shape starts(x.rank(), 0);
  Shape shape = x.shape();
  shape[axis] = window.output;
  Ints strides(x.rank(), 1);
  strides[axis] = window.stride;
  auto rows_at = [&](int64_t tap) {
    Ints rows;
    for (int64_t i = 0; i < window.output.value(); ++i)
      rows.push_back(std::clamp<int64_t>(i * window.stride + tap - window.before.value(), 0,
                                         window.input.value() - 1));
    return take(x, Array::from(rows), axis);
  };
  Tensor total;
  for (int64_t tap = 0; tap < window.kernel; ++tap) {
    starts[axis] = tap * window.dilation;
    Tensor term = picks_rows ? rows_at(tap) : slice_view(x, starts, shape, strides);
    total = !total ? term : sums ? total + term : maximum(total, term);
  }
  return total;
}

} // namespace

Dim WindowAxis::after() const {
  return Dim::max((output - 1) * stride + span() - before - input, 0);
}

std::vector<WindowAxis> window_axes(const Node &node) {
  if (auto op = node.as<ops::Pool>()) return axes_of(*op, op->kernel);
  auto op = ops::Convolve::read(node.args());
  return axes_of(op, kernel_of(op.weights));
}

bool is_shallow_convolution(const Node &node) {
  auto op = node.as<ops::Convolve>();
  return op && op->groups == 1 && op->weights.dim(1).value() <= max_shallow_channels;
}

bool is_pointwise_convolution(const Node &node) {
  return std::ranges::all_of(window_axes(node), [](const WindowAxis &axis) {
    return axis.kernel == 1 && axis.stride == 1 && !axis.is_padded() && axis.input == axis.output;
  });
}

Tensor pool_by_slices(const Node &node) {
  auto op = node.as<ops::Pool>();
  auto view = op ? match<ops::Transpose>(op->x) : std::nullopt;
  if (!op || !view || !is_float(op->x.dtype()) || !has_one_use(op->x)) return {};
  std::vector<WindowAxis> axes = window_axes(node);
  std::optional<Ints> output = to_static(op->output);
  if (permutation_of(*view) != joined(Ints{0}, axis_range(2, op->x.rank()), Ints{1}) || !output ||
      output->empty() || contains(*output, 0) || output->back() < min_sliced_pixels ||
      op->strides.back() > max_sliced_stride || element_count(op->kernel) > max_sliced_taps)
    return {};

  bool sums = op->kind == ReduceKind::sum;
  Tensor x = sums ? pad_windows(view->x, 0, 2, axes) : view->x;
  for (int64_t i = 0; i < std::ssize(axes); ++i) x = pool_along(x, i + 2, axes[i], sums);
  return x;
}

void pad_shallow_convolutions(const Graph &graph) {
  rewrite(graph, [](const Node &node) -> Replacement {
    if (!is_shallow_convolution(node) || match<ops::DequantizeLoad>(node.operands()[0])) return {};
    std::vector<WindowAxis> axes = window_axes(node);
    if (std::ranges::none_of(axes, &WindowAxis::is_padded)) return {};
    Shape before(axes.size() + 2, 0);
    Shape after = before;
    for (size_t i = 0; i < axes.size(); ++i) {
      before[i + 1] = axes[i].before;
      after[i + 1] = axes[i].after();
      // With symbolic sizes the padding may not provably suffice, and the rewrite would never end.
      axes[i].input = before[i + 1] + axes[i].input + after[i + 1];
      axes[i].before = 0;
      if (axes[i].is_padded()) return {};
    }
    auto op = ops::Convolve::read(node.args());
    return convolve(padded(op.x, before, after), op.weights, 1, op.strides, op.dilations,
                    Shape(axes.size(), 0), op.output);
  });
}

} // namespace sartor
