// Ops that sample images at coordinates known only at run time.
#include "import/coreml/resize.h"

#include "graph/spatial/geometry.h"

namespace sartor::coreml {
namespace {

/// [count, height, width, channels], from the image that `images` names for each count. The taps'
/// points broadcast to [count, height, width].
Tensor read_pixels(const Tensor &x, const Tensor &images, const Taps &rows, const Taps &columns) {
  // Gathering from an iota checks the bounds of each batch index.
  Tensor checked = expand_dims(take(iota(graph_of(x), x.dim(0)), images, 0), {1, 2});
  Taps taps = Taps::single(checked, x.dtype()).crossed(rows, x.dim(2)).crossed(columns, x.dim(3));
  return weighted_sum(pixel_rows(x), 0, taps);
}

Tensor image_of(Call &n) {
  Tensor x = n.input();
  if (x.rank() != 4 || !is_float(x.dtype())) fail("x must be floats of rank 4, got ", x.type());
  return x;
}

Tensor in_pixels(Call &n, const Tensor &coordinates, const Dim &size) {
  std::string mode = n.choice("coordinates_mode", {"unnormalized", "normalized_minus_one_to_one",
                                                   "normalized_zero_to_one"});
  bool aligns = n.flag("align_corners");
  if (mode == "unnormalized") return coordinates;
  Tensor share = mode == "normalized_zero_to_one" ? coordinates : (coordinates + 1) / 2;
  return aligns ? share * (size - 1) : share * size - 0.5;
}

/// `grid` is [batch, height, width, 2], with x before y.
Tensor sampled(Call &n, const Tensor &x, const Tensor &grid) {
  Filter filter{n.choice("sampling_mode", {"bilinear", "nearest"}) == "nearest" ? "nearest"
                                                                                : "linear"};
  std::string padding = n.choice("padding_mode", {"constant", "border", "reflection", "symmetric"});
  double fill = n.real("padding_value", 0);
  auto taps_along = [&](int64_t axis) {
    const Dim &size = x.dim(axis);
    Tensor points = in_pixels(n, entry_along(grid, 3, 3 - axis), size);
    // Ties round away from zero.
    if (filter.mode == "nearest")
      points = trunc(points + where(less(points, 0), -0.5, scalar_like(points, 0.5)));
    if (padding == "reflection" || padding == "symmetric")
      return filter.taps(points).reflected(size, padding == "symmetric");
    Taps taps = filter.taps(clip(points, -2, size + 1));
    return padding == "border" ? taps.clamped(size) : taps.without_outside(size);
  };
  Taps rows = taps_along(2), columns = taps_along(3);
  Tensor y = read_pixels(x, iota(n.graph, x.dim(0)), rows, columns);
  if (padding != "constant" || fill == 0) return from_channels_last(y);
  Tensor row_share = sum(rows.weights, 0);
  Tensor outside = 1 - row_share * sum(columns.weights, 0);
  return from_channels_last(y + expand_dims(outside * fill, -1));
}

Results resampled(Call &n) {
  // Only Apple's compiler adds these two.
  n.choice("coordinates_format", {"xy"});
  n.choice("coordinates_type", {"absolute"});
  Tensor x = image_of(n);
  return sampled(n, x,
                 ensure_shape(with_type(n.input("coordinates"), x.dtype()), {x.dim(0), -1, -1, 2}));
}

Results transformed(Call &n) {
  Tensor x = image_of(n);
  Tensor matrices =
      reshape(broadcast_to(n.input("transform_matrix"), {x.dim(0), 6}), {x.dim(0), 2, 3});
  Shape sizes{n.integer("output_height"), n.integer("output_width")};
  return sampled(n, x, affine_grid(matrices, sizes, n.flag("align_corners")));
}

/// [boxes, count]: where the boxes are read along an axis of the image.
Tensor box_points(Call &n, const Tensor &x, const Tensor &boxes, int64_t axis) {
  std::string mode =
      n.choice("box_coordinate_mode", {"CORNERS_HEIGHT_FIRST", "CORNERS_WIDTH_FIRST",
                                       "CENTER_SIZE_HEIGHT_FIRST", "CENTER_SIZE_WIDTH_FIRST"});
  int64_t first = mode.ends_with("HEIGHT_FIRST") ? axis - 2 : 3 - axis;
  Tensor start = slice(boxes, {first}, {first + 1}, {1}),
         end = slice(boxes, {first + 2}, {first + 3}, {1});
  if (mode.starts_with("CENTER")) {
    Tensor half = end / 2;
    end = start + half;
    start = start - half;
  }
  auto scaled = [&](const Tensor &edge) {
    return edge * (n.flag("normalized_coordinates") ? x.dim(axis) - 1 : 1) *
           n.real("spatial_scale", 1);
  };
  start = scaled(start);
  Dim count = n.integer(axis == 2 ? "target_height" : "target_width", 1);
  return start + sample_points(sampling_mode(n), scaled(end) - start, count);
}

/// [boxes, channels, height, width]. As in TensorFlow, a point outside the image is `pad_value`.
Tensor cropped(Call &n, const Tensor &x, const Tensor &boxes, const Tensor &images) {
  Tensor wide = ensure_shape(astype(boxes, DType::float64), {-1, 4});
  Tensor is_inside = constant(n.graph, Array::scalar(true));
  auto taps_along = [&](int64_t axis) {
    constexpr double slack = 1e-6; // For a point on the edge that was rounded to outside it.
    Tensor points = expand_dims(box_points(n, x, wide, axis), 4 - axis);
    Tensor within = clip(points, 0, x.dim(axis) - 1);
    is_inside = logical_and(is_inside, less(abs(points - within), slack));
    return Filter{"linear"}.taps(astype(within, x.dtype())).clamped(x.dim(axis));
  };
  Taps rows = taps_along(2), columns = taps_along(3);
  Tensor y = read_pixels(x, astype(images, DType::int64), rows, columns);
  return from_channels_last(where(expand_dims(is_inside, -1), y, n.real("pad_value", 0)));
}

Results cropped_by_boxes(Call &n) {
  Tensor x = image_of(n), boxes = n.input("boxes");
  return cropped(n, x, boxes,
                 n.has("box_indices") ? n.input("box_indices") : iota(n.graph, boxes.dim(0)));
}

/// A region of five numbers starts with its batch index. A region of four is cropped from every
/// image.
Results cropped_by_regions(Call &n) {
  Tensor x = image_of(n), regions = ensure_shape(n.input("roi"), {-1, 1, -1, 1, 1});
  Dim count = regions.dim(0), batch = x.dim(0);
  Tensor rows = reshape(regions, {count, regions.dim(2)});
  if (rows.dim(1) == 5) {
    Tensor images = entry_along(rows, 1, 0);
    return expand_dims(cropped(n, x, slice(rows, {1}, {5}, {1}), images), 1);
  }
  Tensor boxes = reshape(tile(rows, {1, batch}), {count * batch, rows.dim(1)});
  Tensor y = cropped(n, x, boxes, tile(iota(n.graph, batch), {count}));
  return reshape(y, joined(Shape{count, batch}, sublist(y.shape(), 1, 4)));
}

} // namespace

std::vector<Rule> sampling_rules() {
  return {
      {"affine", 15, transformed},
      {"crop_resize", 15, cropped_by_regions},
      {"crop_resize", 17, cropped_by_boxes},
      {"resample", 15, resampled},
  };
}

} // namespace sartor::coreml
