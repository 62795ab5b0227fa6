#include "graph/spatial/geometry.h"

#include "support/integer.h"

namespace sartor {
namespace {

void expect_steps(const Shape &kernel, const Ints &strides, const Ints &dilations) {
  for (const auto &[name, values] : {std::pair{"the kernel", kernel},
                                     {"strides", to_shape(strides)},
                                     {"dilations", to_shape(dilations)}}) {
    expect_length(name, values, std::ssize(kernel));
    for (const Dim &value : values) {
      if (value.is_constant() && (value.value() < 1 || value.value() > INT32_MAX))
        fail(name, " must be from 1 to ", INT32_MAX, ", got ", values);
      require({Relation::at_most, 1, value, message(name, " must be {} or more, got {}")});
    }
  }
}

/// For each position in `shape`, in row-major order, its index along `axis` times `step`.
Tensor scaled_indices(const Graph &graph, const Shape &shape, int64_t axis, int64_t step) {
  Shape line(shape.size(), 1);
  line[axis] = shape[axis];
  return reshape(broadcast_to(reshape(iota(graph, shape[axis]) * step, line), shape),
                 {element_count(shape)});
}

} // namespace

Ints channels_last_order(int64_t rank) { return joined(Ints{0}, axis_range(2, rank), Ints{1}); }

Ints kernel_of(const Tensor &weights) {
  std::optional<Ints> shape = to_static(weights.shape());
  if (!shape || weights.rank() < 3)
    fail("the weights must have a fixed shape of rank 3 or more, got ", weights.type());
  return sublist(*shape, 2, weights.rank());
}

ImageShape ImageShape::of(const Tensor &x, const std::string &layout) {
  expect_choice("layout", layout, {"NCHW", "NHWC"});
  if (x.rank() < 3) fail("an image must have rank 3 or more, got ", x.type());
  Shape shape = layout == "NHWC" ? x.shape() : permute(x.shape(), channels_last_order(x.rank()));
  return {shape.front(), shape.back(), sublist(shape, 1, x.rank() - 1)};
}

Shape ImageShape::in_layout(const std::string &layout) const {
  return layout == "NHWC" ? joined(Shape{batch}, spatial, Shape{channels})
                          : joined(Shape{batch, channels}, spatial);
}

Tensor to_channels_last(const Tensor &x, const std::string &layout) {
  return layout == "NHWC" ? x : transpose(x, channels_last_order(x.rank()));
}

Tensor from_channels_last(const Tensor &x, const std::string &layout) {
  return layout == "NHWC" ? x : transpose(x, inverse_permutation(channels_last_order(x.rank())));
}

Ints weight_order(int64_t rank, const std::string &layout) {
  expect_choice("weight_layout", layout, {"OIHW", "HWIO"});
  return layout == "OIHW" ? axis_range(0, rank)
                          : joined(Ints{rank - 1, rank - 2}, axis_range(0, rank - 2));
}

Shape weight_shape(const Tensor &weights, const std::string &layout) {
  if (weights.rank() < 3) fail("the weights must have rank 3 or more, got ", weights.type());
  return permute(weights.shape(), weight_order(weights.rank(), layout));
}

Shape kernel_in(const Shape &weights) { return sublist(weights, 2, std::ssize(weights)); }

Tensor as_oihw(const Tensor &weights, const std::string &layout) {
  return layout == "OIHW" ? weights : transpose(weights, weight_order(weights.rank(), layout));
}

void expect_window(const Tensor &x, const Shape &kernel, const Ints &strides,
                   const Ints &dilations) {
  if (kernel.empty() || x.rank() != std::ssize(kernel) + 2)
    fail("the data for a kernel of ", kernel, " must have rank ",
         std::max<size_t>(kernel.size(), 1) + 2, ", got ", x.type());
  expect_steps(kernel, strides, dilations);
}

void expect_bias(const Tensor &bias, const Dim &channels) {
  if (!bias) return;
  if (bias.rank() != 1) fail("the bias must have rank 1, got ", bias.type());
  require_equal(bias.dim(0), channels,
                "the bias's length ({}) must equal the output channels ({})");
}

void expect_groups(const Dim &channels, const Shape &weights, int64_t groups) {
  if (groups < 1) fail("groups must be 1 or more, got ", groups);
  require_equal(weights[0], weights[0] / groups * groups,
                message("the output channels ({}) must be a multiple of the groups (", groups,
                        "), such as {}"));
  require_equal(channels, weights[1] * groups,
                "input channels ({}) must equal weight channels times groups ({})");
}

void expect_shape(std::string_view name, const Tensor &x, const Shape &shape) {
  if (x.rank() != std::ssize(shape)) fail(name, " must have the shape ", shape, ", got ", x.type());
  for (int64_t i = 0; i < x.rank(); ++i)
    require_equal(x.dim(i), shape[i], message("axis ", i, " of ", name, " ({}) must be {}"));
}

Steps Steps::completed(const Shape &kernel) const {
  expect_choice("padding", padding, {"explicit", "valid", "same_upper", "same_lower"});
  if (padding != "explicit" && pads != Shape(pads.size(), 0))
    fail("expected no pads beside the padding ", quote(padding), ", got ", pads);
  Steps steps = *this;
  if (strides.empty()) steps.strides.assign(kernel.size(), 1);
  if (dilations.empty()) steps.dilations.assign(kernel.size(), 1);
  if (pads.empty()) steps.pads.assign(2 * kernel.size(), 0);
  expect_steps(kernel, steps.strides, steps.dilations);
  expect_length("pads", steps.pads, 2 * std::ssize(kernel));
  for (const Dim &pad : pads)
    require({Relation::at_most, 0, pad, "pads must be {} or more, got {}"});
  return steps;
}

void Steps::share_pads(int64_t axis, const Dim &total) {
  pads[axis] = padding == "same_upper" ? total / 2 : total - total / 2;
  pads[pads.size() / 2 + axis] = total - pads[axis];
}

WindowGeometry::WindowGeometry(Shape input_sizes, Shape kernel_sizes, const Steps &given,
                               bool ceil_mode)
    : input(std::move(input_sizes)), kernel(std::move(kernel_sizes)) {
  if (kernel.size() != input.size())
    fail("the kernel must have an entry for each of the spatial sizes ", input, ", got ", kernel);
  Steps steps = given.completed(kernel);
  strides = steps.strides;
  dilations = steps.dilations;
  for (int64_t i = 0; i < axes(); ++i) {
    if (steps.keeps_size()) {
      output.push_back(ceil_divide(input[i], strides[i]));
      steps.share_pads(i, Dim::max((output[i] - 1) * strides[i] + span(i) - input[i], 0));
      continue;
    }
    Dim start_limit = steps.pads[i] + input[i];
    Dim room = start_limit + steps.pads[axes() + i] + (ceil_mode ? strides[i] - 1 : 0);
    require({Relation::at_most, span(i), room, "the window ({}) must fit the padded input ({})"});
    Dim count = (room - span(i)) / strides[i] + 1;
    // Rounding up must not add a window that starts in the padding after the data.
    output.push_back(ceil_mode ? Dim::min(count, ceil_divide(start_limit, strides[i])) : count);
  }
  before = sublist(steps.pads, 0, axes());
  after = sublist(steps.pads, axes(), 2 * axes());
}

Shape WindowGeometry::reached_after() const {
  Shape reached;
  for (int64_t i = 0; i < axes(); ++i)
    reached.push_back(Dim::max((output[i] - 1) * strides[i] + span(i) - before[i] - input[i], 0));
  return reached;
}

Shape WindowGeometry::padded() const {
  Shape sizes = reached_after();
  for (int64_t i = 0; i < axes(); ++i) sizes[i] = before[i] + input[i] + sizes[i];
  return sizes;
}

Tensor WindowGeometry::padded_plane(const Tensor &x, int64_t first_axis, const Operand &value,
                                    const std::string &mode) const {
  Shape leading = sublist(x.shape(), 0, first_axis);
  Shape trailing = sublist(x.shape(), first_axis + axes(), x.rank());
  auto along_all = [&](const Shape &pads) {
    return joined(Shape(leading.size(), 0), pads, Shape(trailing.size(), 0));
  };
  Tensor whole = padded() == input
                     ? x
                     : pad_ends(x, value, along_all(before), along_all(reached_after()), mode);
  return reshape(whole, joined(leading, Shape{element_count(padded())}, trailing));
}

Tensor WindowGeometry::tap_coordinates(const Graph &graph, int64_t axis) const {
  Tensor in_window = reshape(scaled_indices(graph, kernel, axis, dilations[axis]), {taps(), 1});
  return in_window + scaled_indices(graph, output, axis, strides[axis]);
}

Tensor WindowGeometry::tap_positions(const Graph &graph) const {
  Tensor positions = tap_coordinates(graph, 0);
  for (int64_t i = 1; i < axes(); ++i) {
    Tensor line_start = positions * padded()[i];
    positions = line_start + tap_coordinates(graph, i);
  }
  return positions;
}

Tensor windows_of(const Tensor &x, const WindowGeometry &g, const Operand &padding) {
  Tensor padded = g.padded() == g.input
                      ? x
                      : pad_constant(x, padding, joined(Shape{0}, g.before, Shape{0}),
                                     joined(Shape{0}, g.reached_after(), Shape{0}));
  return sliding_windows(padded, evaluate(g.kernel, {}), g.strides, g.dilations, g.output);
}

Tensor add_windows(const Tensor &windows, const WindowGeometry &g) {
  const Dim &batch = windows.dim(0), &channels = windows.dim(-1);
  Tensor places = reshape(transpose(g.tap_positions(graph_of(windows))), {g.windows() * g.taps()});
  Tensor terms = reshape(windows, {batch, places.dim(0), channels});
  Tensor zeros =
      broadcast_to(scalar_like(windows, 0), {batch, element_count(g.padded()), channels});
  Tensor padded = reshape(scatter(zeros, places, terms, 1, "add"),
                          ImageShape{batch, channels, g.padded()}.in_layout("NHWC"));
  return slice_view(padded, joined(Shape{0}, g.before, Shape{0}),
                    ImageShape{batch, channels, g.input}.in_layout("NHWC"), Ints(padded.rank(), 1));
}

Tensor patches_of(const Tensor &x, const WindowGeometry &geometry) {
  if (!to_static(geometry.kernel)) return gathered_patches(x, geometry);
  return reshape(windows_of(x, geometry),
                 {x.dim(0), geometry.windows(), geometry.taps(), x.dim(-1)});
}

Tensor gathered_patches(const Tensor &x, const WindowGeometry &geometry) {
  Tensor plane = geometry.padded_plane(x, 1);
  return take(plane, transpose(geometry.tap_positions(graph_of(x))), 1);
}

Tensor patches_by_group(const Tensor &patches, int64_t groups) {
  Dim rows = patches.dim(0) * patches.dim(1);
  Dim depth = patches.dim(3) / groups;
  return reshape(transpose(reshape(patches, {rows, patches.dim(2), groups, depth}), {2, 0, 1, 3}),
                 {groups, rows, patches.dim(2) * depth});
}

Tensor convolve_patches(const Tensor &patches, const Tensor &weights, int64_t groups,
                        const Shape &output) {
  Tensor rows = patches_by_group(patches, groups);
  Dim width = weights.dim(0) / groups;
  Tensor grouped = reshape(weights, {groups, width, weights.dim(1), patches.dim(2)});
  Tensor columns = reshape(transpose(grouped, {0, 3, 2, 1}), {groups, rows.dim(2), width});
  return reshape(transpose(matmul(rows, columns), {1, 0, 2}),
                 joined(Shape{patches.dim(0)}, output, Shape{weights.dim(0)}));
}

} // namespace sartor
