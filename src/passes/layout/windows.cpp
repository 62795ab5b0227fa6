#include "passes/layout/windows.h"

#include "graph/rewrite.h"
#include "graph/rules.h"
#include "passes/passes.h"
#include "support/shape/polynomial.h"

namespace sartor {
namespace {

constexpr int64_t max_shallow_channels = 7;
constexpr int64_t min_plane_width = 10;
// So few channels are worth two transposes if the window is larger than this.
constexpr int64_t max_planar_channels = 4, max_interleaved_taps = 9;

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

Tensor pool_by_planes(const Node &node) {
  auto op = node.as<ops::Pool>();
  if (!op || op->x.dim(-1) == 1) return {};
  Ints order = channels_last_order(op->x.rank());
  auto view = match<ops::Transpose>(op->x);
  bool is_planar = view && permutation_of(*view) == order;
  bool spares_transposes =
      is_planar && has_one_use(op->x) && !provably_at_most(op->x.dim(-2), min_plane_width - 1);
  bool fills_lanes = provably_at_most(op->x.dim(-1), max_planar_channels) &&
                     element_count(op->kernel) > max_interleaved_taps;
  if (!spares_transposes && !fills_lanes) return {};

  // The channels become a spatial axis with a window of 1, beside a single channel.
  Tensor planes = is_planar ? view->x : transpose(op->x, inverse_permutation(order));
  Shape output = joined(Shape{planes.dim(1)}, op->output);
  Tensor y = pool(reshape(planes, joined(planes.shape(), Shape{1})), op->kind,
                  joined(Ints{1}, op->kernel), joined(Ints{1}, op->strides),
                  joined(Ints{1}, op->dilations), joined(Shape{0}, op->before), output);
  return reshape(y, joined(Shape{planes.dim(0)}, output));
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
