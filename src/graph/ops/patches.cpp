#include "graph/gradients.h"
#include "graph/spatial/geometry.h"

namespace sartor::ops {
namespace {

WindowGeometry geometry_of(const Im2col &op) {
  return {ImageShape::of(op.x).spatial, op.kernel, Steps::of(op)};
}

WindowGeometry geometry_of(const LocallyConnected &op) {
  Shape input = ImageShape::of(op.x, op.layout).spatial;
  int64_t rank = 2 * std::ssize(input) + 2;
  if (op.weights.rank() != rank)
    fail("the weights must have rank ", rank, ", got ", op.weights.type());
  return {input, sublist(op.weights.shape(), std::ssize(input) + 2, rank), Steps::of(op)};
}

WindowGeometry geometry_of(const Stencil &op) {
  if (op.weights.rank() < 1 || op.weights.rank() > op.x.rank())
    fail("the weights must have a rank from 1 to ", op.x.rank(), ", got ", op.weights.type());
  return {sublist(op.x.shape(), op.x.rank() - op.weights.rank(), op.x.rank()), op.weights.shape(),
          Steps::of(op)};
}

// Up to this many taps of a stencil become separate terms, which fuse into one loop.
constexpr int64_t max_stencil_terms = 16;

Tensor combined(const Tensor &a, const Tensor &b, ReduceKind kind) {
  if (kind == ReduceKind::sum) return a + b;
  if (kind == ReduceKind::prod) return a * b;
  return kind == ReduceKind::max ? maximum(a, b) : minimum(a, b);
}

/// Combines the weighted taps along the axes from `first_axis`, each a slice of `x`. Those are the
/// last axes of `x` and of `weights`, whose other axes broadcast.
Tensor combine_slices(const Tensor &x, const Tensor &weights, const WindowGeometry &g,
                      int64_t first_axis, ReduceKind kind) {
  int64_t axes = g.axes() - first_axis;
  Ints kernel = evaluate(sublist(g.kernel, first_axis, g.axes()), {});
  Shape leading = sublist(x.shape(), 0, x.rank() - axes);
  Shape shape = joined(leading, sublist(g.output, first_axis, g.axes()));
  Ints steps = joined(Ints(leading.size(), 1), sublist(g.strides, first_axis, g.axes()));
  Shape weight_shape = joined(sublist(weights.shape(), 0, weights.rank() - axes), Shape(axes, 1));
  Tensor total;
  for (int64_t tap = 0; tap < element_count(kernel); ++tap) {
    Shape starts(x.rank(), 0), place(weights.rank(), 0);
    for (int64_t back = 1, rest = tap; back <= axes; rest /= kernel[axes - back], ++back) {
      int64_t index = rest % kernel[axes - back];
      place[weights.rank() - back] = index;
      starts[x.rank() - back] = index * g.dilations[g.axes() - back];
    }
    Tensor weight = slice_view(weights, place, weight_shape, Ints(weights.rank(), 1));
    Tensor term = slice_view(x, starts, shape, steps) * weight;
    total = total ? combined(total, term, kind) : term;
  }
  return total;
}

/// A stencil of static size on `x`, which is padded and has one batch axis. The taps of the last
/// axes are separate terms while they are few, and a reduction goes over sliding windows for the
/// other axes.
Tensor strided_stencil(const Tensor &x, const Tensor &weights, const WindowGeometry &g,
                       ReduceKind kind) {
  Ints kernel = evaluate(g.kernel, {});
  int64_t looped = 0;
  while (element_count(sublist(kernel, looped, g.axes())) > max_stencil_terms) ++looped;
  if (looped == 0) return combine_slices(x, weights, g, 0, kind);

  Shape inner = sublist(x.shape(), looped + 1, x.rank());
  Tensor rows = reshape(x, joined(sublist(x.shape(), 0, looped + 1), Shape{element_count(inner)}));
  Tensor windows = sliding_windows(rows, sublist(kernel, 0, looped), sublist(g.strides, 0, looped),
                                   sublist(g.dilations, 0, looped), sublist(g.output, 0, looped));
  windows = reshape(windows, joined(sublist(windows.shape(), 0, windows.rank() - 1), inner));
  return reduce(combine_slices(windows, weights, g, looped, kind), kind,
                axis_range(looped + 1, 2 * looped + 1));
}

} // namespace

TensorType SlidingWindows::infer() const {
  expect_window(x, to_shape(kernel), strides, dilations);
  expect_length("output", output, std::ssize(kernel));
  return {x.dtype(), joined(Shape{x.dim(0)}, output, to_shape(kernel), Shape{x.dim(-1)})};
}

TensorType Im2col::infer() const {
  WindowGeometry g = geometry_of(*this);
  return {x.dtype(), {x.dim(0), x.dim(1) * g.taps(), g.windows()}};
}

Tensor Im2col::decompose() const {
  WindowGeometry g = geometry_of(*this);
  Tensor plane = g.padded_plane(x, 2);
  return reshape(take(plane, g.tap_positions(graph_of(x)), 2), infer().shape);
}

TensorType Col2im::infer() const {
  if (x.rank() != 3) fail("the columns must have rank 3, got ", x.type());
  if (sizes.empty()) fail("expected one spatial size or more, got none");
  for (const Dim &size : sizes) require_size(size);
  WindowGeometry g(sizes, kernel, Steps::of(*this));
  Dim channels = x.dim(1) / g.taps();
  require_equal(x.dim(1), channels * g.taps(),
                "the rows ({}) must be a multiple of the kernel's taps, such as {}");
  require_equal(x.dim(2), g.windows(), "the columns ({}) must equal the windows ({})");
  return {x.dtype(), joined(Shape{x.dim(0), channels}, sizes)};
}

namespace {

/// `col2im` without a scatter, for windows that tile the image or that step by one pixel. Null for
/// others.
Tensor fold_by_views(const Tensor &columns, const WindowGeometry &g, const Shape &shape) {
  constexpr int64_t max_summed_slices = 49;
  std::optional<Ints> kernel = to_static(g.kernel);
  if (!kernel) return {};
  Ints ones(g.axes(), 1);
  bool tiles = g.strides == *kernel && g.dilations == ones;
  if (!tiles && (g.strides != ones || element_count(*kernel) > max_summed_slices)) return {};
  Dim planes = shape[0] * shape[1];
  Tensor taps = reshape(columns, joined(Shape{planes}, g.kernel, g.output));
  if (tiles) {
    Ints order{0};
    Shape covered{planes}, before{0}, after{0};
    for (int64_t i = 0; i < g.axes(); ++i) {
      order.insert(order.end(), {1 + g.axes() + i, 1 + i});
      covered.push_back(g.output[i] * g.kernel[i]);
      before.push_back(0 - g.before[i]);
      after.push_back(g.input[i] + g.before[i] - covered.back());
    }
    return reshape(pad_ends(reshape(transpose(taps, order), covered), 0, before, after), shape);
  }
  Shape before(g.axes() + 1, 0), after = before;
  for (int64_t i = 0; i < g.axes(); ++i) {
    before.push_back(g.span(i) - 1 - g.before[i]);
    after.push_back(g.input[i] + g.before[i] - g.output[i]);
  }
  Tensor padded = pad_ends(taps, 0, before, after), total;
  for_each_index(*kernel, [&](const Ints &tap) {
    Shape starts = joined(Shape{0}, to_shape(tap));
    for (int64_t i = 0; i < g.axes(); ++i)
      starts.push_back(g.span(i) - 1 - tap[i] * g.dilations[i]);
    Tensor term = slice_view(padded, starts, joined(Shape{planes}, to_shape(ones), g.input),
                             Ints(padded.rank(), 1));
    total = total ? total + term : term;
  });
  return reshape(total, shape);
}

} // namespace

Tensor Col2im::decompose() const {
  WindowGeometry g(sizes, kernel, Steps::of(*this));
  Shape shape = infer().shape;
  if (Tensor image = fold_by_views(x, g, shape)) return image;
  Dim planes = shape[0] * shape[1];
  Tensor places = reshape(g.tap_positions(graph_of(x)), {g.taps() * g.windows()});
  Tensor terms = transpose(reshape(x, {planes, places.dim(0)}));
  Tensor zeros = broadcast_to(scalar_like(x, 0), {element_count(g.padded()), planes});
  Tensor padded = reshape(transpose(scatter(zeros, places, terms, 0, "add")),
                          joined(sublist(shape, 0, 2), g.padded()));
  return slice_view(padded, joined(Shape{0, 0}, g.before), shape, Ints(shape.size(), 1));
}

TensorType LocallyConnected::infer() const {
  WindowGeometry g = geometry_of(*this);
  const Dim &out = weights.dim(g.axes());
  expect_shape("the weights", weights,
               joined(g.output, Shape{out, ImageShape::of(x, layout).channels}, g.kernel));
  return {x.dtype(), ImageShape{x.dim(0), out, g.output}.in_layout(layout)};
}

Tensor LocallyConnected::decompose() const {
  WindowGeometry g = geometry_of(*this);
  const Dim &out = weights.dim(g.axes());
  Tensor patches = patches_of(to_channels_last(x, layout), g);
  Dim depth = patches.dim(3) * g.taps();
  Tensor rows = reshape(transpose(patches, {1, 0, 3, 2}), {g.windows(), x.dim(0), depth});
  Tensor y = matmul(rows, transpose(reshape(weights, {g.windows(), out, depth}), {0, 2, 1}));
  return from_channels_last(
      reshape(transpose(y, {1, 0, 2}), ImageShape{x.dim(0), out, g.output}.in_layout("NHWC")),
      layout);
}

TensorType Stencil::infer() const {
  expect_choice("reduction", reduction, {"sum", "prod", "max", "min"});
  expect_choice("mode", mode, {"constant", "edge", "reflect", "wrap"});
  WindowGeometry g = geometry_of(*this);
  return {x.dtype(), joined(sublist(x.shape(), 0, x.rank() - g.axes()), g.output)};
}

Tensor Stencil::decompose() const {
  WindowGeometry g = geometry_of(*this);
  int64_t first = x.rank() - g.axes();
  Tensor plane = g.padded_plane(x, first, scalar_like(x, value), mode);
  ReduceKind kind = parse_reduce_kind(reduction);
  if (to_static(g.kernel)) {
    Shape images = joined(Shape{element_count(sublist(x.shape(), 0, first))}, g.padded());
    return reshape(strided_stencil(reshape(plane, images), weights, g, kind), infer().shape);
  }
  Tensor windows = take(plane, g.tap_positions(graph_of(x)), first);
  return reshape(reduce(windows * reshape(weights, {g.taps(), 1}), kind, {first}), infer().shape);
}

SlidingWindows::Gradients SlidingWindows::gradient(const Tensor &, const Tensor &dy) const {
  return {add_windows(dy, WindowGeometry::of(*this, kernel))};
}

} // namespace sartor::ops
