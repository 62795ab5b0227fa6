// Where the windows of a convolution or a pooling lie, and how images are laid out. A window is the
// input that one output pixel reads, and a tap is one position of the kernel within it.
#pragma once

#include "graph/rules.h"

namespace sartor {

/// The sizes of an image, whichever way its axes are ordered.
struct ImageShape {
  /// `layout` is "NCHW" or "NHWC", for any number of spatial axes from one up.
  static ImageShape of(const Tensor &x, const std::string &layout = "NCHW");
  Shape in_layout(const std::string &layout) const;

  Dim batch, channels;
  Shape spatial;
};

/// `layout` is that of `x` here, and that of the result in `from_channels_last`.
Tensor to_channels_last(const Tensor &x, const std::string &layout = "NCHW");
Tensor from_channels_last(const Tensor &x, const std::string &layout = "NCHW");

/// The permutation from "OIHW" or "HWIO" weights to [out, in, kernel...].
Ints weight_order(int64_t rank, const std::string &layout);
/// As [out, in, kernel...].
Shape weight_shape(const Tensor &weights, const std::string &layout);
Tensor as_oihw(const Tensor &weights, const std::string &layout);
/// The spatial sizes of weights that are [out, in, kernel...].
Shape kernel_in(const Shape &weights);

void expect_window(const Tensor &x, const Shape &kernel, const Ints &strides,
                   const Ints &dilations);
/// `bias` may be an empty handle.
void expect_bias(const Tensor &bias, const Dim &channels);
/// `weights` is [out, in / groups, kernel...].
void expect_groups(const Dim &channels, const Shape &weights, int64_t groups);
void expect_shape(std::string_view name, const Tensor &x, const Shape &shape);

/// How a window moves, as an op's attributes give it.
struct Steps {
  template <typename Op>
  static Steps of(const Op &op) {
    return {op.strides, op.pads, op.dilations, op.padding};
  }
  /// Checked, and with empty lists filled in: strides and dilations of 1, and pads of 0.
  Steps completed(const Shape &kernel) const;
  /// Whether each output size is ceil(input / stride).
  bool keeps_size() const { return padding.starts_with("same"); }
  /// Splits `total` padding between the two ends of an axis. An odd pixel goes at the end for
  /// "same_upper", and otherwise at the start.
  void share_pads(int64_t axis, const Dim &total);

  Ints strides;
  /// The padding before each spatial axis, followed by the padding after each.
  Shape pads;
  Ints dilations;
  /// "explicit", which uses `pads`, or "valid", "same_upper" or "same_lower".
  std::string padding;
};

/// Each list has an entry for each spatial axis, in pixels.
struct WindowGeometry {
  /// `ceil_mode` rounds the output sizes up. For type rules, it requires that the window fits.
  WindowGeometry(Shape input_sizes, Shape kernel_sizes, const Steps &given, bool ceil_mode = false);

  /// The geometry of a primitive such as `convolve` or `pool`.
  template <typename Op>
  static WindowGeometry of(const Op &op, const Ints &kernel) {
    WindowGeometry geometry;
    geometry.input = sublist(op.x.shape(), 1, op.x.rank() - 1);
    geometry.kernel = to_shape(kernel);
    geometry.strides = op.strides;
    geometry.dilations = op.dilations;
    geometry.before = Shape(kernel.size(), 0);
    if constexpr (requires { op.before; }) geometry.before = op.before;
    geometry.output = op.output;
    geometry.after = geometry.reached_after();
    return geometry;
  }

  int64_t axes() const { return std::ssize(kernel); }
  Dim span(int64_t axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
  Dim taps() const { return element_count(kernel); }
  Dim windows() const { return element_count(output); }
  /// The padding after the data that some window reaches, which `ceil_mode` may make longer.
  Shape reached_after() const;
  /// The input's spatial sizes, with the padding `before` and `reached_after`.
  Shape padded() const;
  /// Pads the `axes()` spatial axes of `x`, which start at `first_axis`, and merges them into one:
  /// the "padded plane".
  Tensor padded_plane(const Tensor &x, int64_t first_axis, const Operand &value = 0,
                      const std::string &mode = "constant") const;
  /// [taps, windows]: along one axis, where each tap lies in the padded input.
  Tensor tap_coordinates(const Graph &graph, int64_t axis) const;
  /// [taps, windows]: where each tap lies in the padded plane.
  Tensor tap_positions(const Graph &graph) const;

  Shape input, kernel;
  Ints strides, dilations;
  /// The padding at each end, and the output's spatial sizes.
  Shape before, after, output;

private:
  WindowGeometry() = default;
};

/// Sliding windows: from channels-last data to [batch, output..., kernel..., channels]. The
/// kernel's sizes must be static. Taps outside the data read `padding`.
Tensor windows_of(const Tensor &x, const WindowGeometry &geometry, const Operand &padding = 0);
/// The adjoint of `windows_of` (col2im): adds each element to the pixel that it came from.
Tensor add_windows(const Tensor &windows, const WindowGeometry &geometry);
/// im2col: from channels-last data to [batch, windows, taps, channels].
Tensor patches_of(const Tensor &x, const WindowGeometry &geometry);
/// Like `patches_of`, but with a gather and not a strided view.
Tensor gathered_patches(const Tensor &x, const WindowGeometry &geometry);
/// From such patches to [groups, batch * windows, taps * channels / groups].
Tensor patches_by_group(const Tensor &patches, int64_t groups);
/// The convolution, as a matmul of the result of `patches_of` with [out, in / groups, kernel...]
/// weights. Returns [batch, output..., out].
Tensor convolve_patches(const Tensor &patches, const Tensor &weights, int64_t groups,
                        const Shape &output);

} // namespace sartor
