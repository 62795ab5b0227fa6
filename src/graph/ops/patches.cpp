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

Tensor Col2im::decompose() const {
  WindowGeometry g(sizes, kernel, Steps::of(*this));
  Shape shape = infer().shape;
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
  Tensor windows = take(plane, g.tap_positions(graph_of(x)), first);
  return reshape(
      reduce(windows * reshape(weights, {g.taps(), 1}), parse_reduce_kind(reduction), {first}),
      infer().shape);
}

SlidingWindows::Gradients SlidingWindows::gradient(const Tensor &, const Tensor &dy) const {
  return {add_windows(dy, WindowGeometry::of(*this, kernel))};
}

} // namespace sartor::ops
