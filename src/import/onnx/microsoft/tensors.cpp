// Ops on tensors and images that exporters wrote before ONNX had them, or that it still lacks.
#include "import/onnx/microsoft/rules.h"

#include "import/common/computed_sizes.h"
#include "support/dtype/element.h"

namespace sartor::onnx::microsoft {
namespace {

Results expanded(Node &n) {
  Ints axis = get_elements<int64_t>(n.constant(1));
  expect_length("axis", axis, 1);
  return expand_dims(n.input(0), axis);
}

/// The pads may be a row of a matrix.
Results padded(Node &n) {
  Tensor x = n.input(0), value = n.optional_input(2);
  std::string mode = n.text("mode", "constant");
  expect_choice("mode", mode, {"constant", "edge", "reflect"});
  Shape pads = n.known_values().bound_sizes(reshape(n.input(1), {2 * x.rank()}), true);
  return pad_ends(x, value ? Operand(reshape(value, {})) : Operand(0), sublist(pads, 0, x.rank()),
                  sublist(pads, x.rank(), 2 * x.rank()), mode);
}

Results range(Node &n) {
  if (n.optional_input(2)) return as_standard_op(n, "Range", 11);
  Tensor start = reshape(n.input(0), {}), limit = reshape(n.input(1), {});
  return range_of(n.known_values(), start, ensure_dtype(limit, start.dtype()),
                  scalar_like(start, 1));
}

Results distinct(Node &n) {
  expect_rank("the input", n.input(0), 1);
  Tensors results = unique_all(n.input(0), {}, false);
  return Tensors{results[0], results[2], results[3]};
}

/// PyTorch's `unfold`: each window along an axis becomes a new last axis.
Results unfolded(Node &n) {
  Tensor x = n.input(0);
  int64_t axis = normalize_axis(n.integer("dim", -1), x.rank()), size = at_least(n, "size", 1);
  int64_t step = n.has("step") ? at_least(n, "step", 1) : 1;
  n.require({Relation::at_most, size, x.dim(axis), "size ({}) must fit the axis ({})"});
  Tensor starts = expand_dims(iota(n.graph, (x.dim(axis) - size) / step + 1) * step, 1);
  Tensor windows = take(x, starts + iota(n.graph, size), axis);
  return transpose(windows, joined(axis_range(0, axis + 1), axis_range(axis + 2, windows.rank()),
                                   Ints{axis + 1}));
}

/// By a matmul, as |a|^2 + |b|^2 - 2ab, which rounding may leave below 0.
Results pairwise_distances(Node &n) {
  std::string metric = n.text("metric", "sqeuclidean");
  expect_choice("metric", metric, {"sqeuclidean", "euclidean"});
  Tensor a = n.input(0), b = n.input(1);
  expect_rank("A", a, 2);
  expect_rank("B", b, 2);
  Tensor squares = matmul(a, transpose(b)) * -2;
  squares = squares + sum(square(a), 1, true);
  squares = relu(squares + sum(square(b), 1));
  return metric == "euclidean" ? sqrt(squares) : squares;
}

Results cropped_boxes(Node &n) {
  std::string mode = n.text("mode", "bilinear");
  std::ranges::transform(mode, mode.begin(),
                         [](unsigned char letter) { return std::tolower(letter); });
  expect_choice("mode", mode, {"bilinear", "nearest"});
  return crop_and_resize(n.input(0), n.input(1), n.input(2), n.sizes(3),
                         mode == "nearest" ? mode : "linear", n.real("extrapolation_value", 0));
}

Results conv_transpose_with_pads(Node &n) {
  ConvTransposeOptions options = conv_transpose_options(n);
  if (n.optional_input(2) && options.padding == "explicit") options.pads = n.sizes(2);
  return conv_transpose(n.input(0), n.input(1), n.optional_input(3), options);
}

Results channels_last_max_pool(Node &n) {
  MaxPoolOptions options = max_pool_options(n);
  options.layout = "NHWC";
  return max_pool(n.input(0), n.attribute<Ints>("kernel_shape"), options);
}

/// Whether the mask is 0, in the shape of X. The kernel starts each plane's mask at the
/// plane's offset in X, modulo the number of planes in M, so most planes use the first.
Tensor masked_pixels(const Tensor &x, const Tensor &mask) {
  expect_rank("M", mask, x.rank());
  Shape spatial = sublist(x.shape(), 2, x.rank());
  Dim pixels = element_count(spatial), mask_planes = mask.dim(0) * mask.dim(1);
  Tensor flags =
      reshape(ensure_shape(mask, joined(Shape{-1, -1}, spatial)), {mask_planes * pixels});
  Tensor pixel = iota(graph_of(x), pixels), planes = iota(graph_of(x), x.dim(0) * x.dim(1));
  Tensor is_masked =
      equal(take(flags, expand_dims(fmod(planes * pixels, mask_planes), 1) + pixel, 0), 0);
  // With several spatial axes, it never masks the first pixel.
  if (x.rank() > 3) is_masked = logical_and(is_masked, greater(pixel, 0));
  return reshape(is_masked, x.shape());
}

/// Each row of a window ends at its first masked pixel.
Results masked_max_pool(Node &n) {
  n.ignore("storage_order"); // It has no indices to order.
  Tensor x = n.input(0);
  auto kernel = n.attribute<Ints>("kernel_shape");
  MaxPoolOptions pool = max_pool_options(n);
  Shape shape = max_pool(x, kernel, pool).shape();
  auto window_rows = [&](const Tensor &image) {
    Tensor taps =
        im2col(image, to_shape(kernel), {pool.strides, pool.pads, pool.dilations, pool.padding});
    return reshape(taps, {x.dim(0), x.dim(1), element_count(kernel) / kernel.back(), kernel.back(),
                          taps.dim(2)});
  };
  // Padding reads as 0, a pixel as 1, and a masked pixel as 2.
  Tensor kinds = window_rows(astype(masked_pixels(x, n.input(1)), DType::int32) + 1);
  Tensor is_pixel = equal(kinds, 1), is_counted = logical_and(is_pixel, less(cummax(kinds, 3), 2));
  return reshape(max(where(is_counted, window_rows(x), value_range(x.dtype()).lowest), {2, 3}),
                 shape);
}

} // namespace

std::vector<Rule> tensor_rules() {
  return {
      {"com.microsoft.CDist", 1, pairwise_distances},
      {"com.microsoft.ConvTransposeWithDynamicPads", 1, conv_transpose_with_pads},
      {"com.microsoft.CropAndResize", 1, cropped_boxes},
      {"com.microsoft.ExpandDims", 1, expanded},
      {"com.microsoft.GatherND", 1, [](Node &n) { return as_standard_op(n, "GatherND", 11); }},
      {"com.microsoft.GridSample", 1, [](Node &n) { return as_standard_op(n, "GridSample", 16); }},
      {"com.microsoft.Inverse", 1, unary<inv>},
      {"com.microsoft.MaxpoolWithMask", 1, masked_max_pool},
      {"com.microsoft.NhwcMaxPool", 1, channels_last_max_pool},
      {"com.microsoft.Pad", 1, padded},
      {"com.microsoft.Range", 1, range},
      {"com.microsoft.Trilu", 1, [](Node &n) { return as_standard_op(n, "Trilu", 14); }},
      {"com.microsoft.UnfoldTensor", 1, unfolded},
      {"com.microsoft.Unique", 1, distinct},
  };
}

} // namespace sartor::onnx::microsoft
