#include "import/coreml/resize.h"

#include "support/shape/polynomial.h"

namespace sartor::coreml {
namespace {

/// Replaces each of the last axes by what `read` makes of it and of the points along it.
Tensor along_each_axis(Tensor x, const Shape &sizes, const std::string &mode, const auto &read) {
  for (int64_t i = 0; i < std::ssize(sizes); ++i) {
    int64_t axis = normalize_axis(i - std::ssize(sizes), x.rank());
    Tensor span = astype(sartor::sizes(graph_of(x), {x.dim(axis) - 1}), DType::float64);
    x = read(x, axis, sample_points(mode, span, sizes[i]));
  }
  return x;
}

Tensor linear(const Tensor &x, const Shape &sizes, const std::string &mode) {
  auto is_several = [](const Dim &size) { return provably_at_most(2, size); };
  if (mode == "DEFAULT") return resize(x, sizes, {.coordinates = "asymmetric"});
  if (mode == "UNALIGN_CORNERS") return resize(x, sizes, {.coordinates = "half_pixel"});
  if (mode == "STRICT_ALIGN_CORNERS" ||
      (mode == "ALIGN_CORNERS" && std::ranges::all_of(sizes, is_several)))
    return resize(x, sizes, {.coordinates = "align_corners"});
  Tensor blended = along_each_axis(
      with_type(x, blending_type(x)), sizes, mode,
      [](const Tensor &data, int64_t axis, const Tensor &points) {
        return weighted_sum(data, axis, Filter{"linear"}.taps(points).clamped(data.dim(axis)));
      });
  return rounded_to(blended, x.dtype());
}

/// By default, takes the source pixel that contains the centre of each output pixel.
Tensor nearest(const Tensor &x, const Shape &sizes, const std::string &mode) {
  if (mode == "DEFAULT" || mode == "UNALIGN_CORNERS")
    return resize(x, sizes, {.mode = "nearest", .rounding = "round_prefer_ceil"});
  return along_each_axis(x, sizes, mode,
                         [](const Tensor &data, int64_t axis, const Tensor &points) {
                           return take(data, astype(points + 0.5, DType::int64), axis);
                         });
}

Shape target_sizes(Call &n) {
  return {n.integer("target_size_height", 1), n.integer("target_size_width", 1)};
}

/// The converter rounds the product to float32 before it rounds down.
Dim scaled_size(Call &n, const Dim &size, Call::Name name) {
  constexpr double largest_factor = 1 << 24;
  double factor = n.real(name, 1);
  if (!(factor > 0 && factor < largest_factor))
    fail(name, " must be above 0 and below ", largest_factor, ", got ", factor);
  if (factor == std::floor(factor)) return size * static_cast<int64_t>(factor);
  Tensor product = astype(sizes(n.graph, {size}), DType::float32) * factor;
  return n.known.bound_sizes(astype(product, DType::int64), false)[0];
}

Shape scaled_sizes(Call &n, const Tensor &x) {
  return {scaled_size(n, x.dim(-2), "scale_factor_height"),
          scaled_size(n, x.dim(-1), "scale_factor_width")};
}

Results upsampled_linearly(Call &n) {
  Tensor x = n.input();
  bool aligns = n.flag("align_corners", true);
  bool is_centred = n.flag("half_pixel_centers", !aligns);
  if (aligns && is_centred) fail("expected align_corners or half_pixel_centers, got both");
  return linear(x, scaled_sizes(n, x),
                aligns       ? "STRICT_ALIGN_CORNERS"
                : is_centred ? "UNALIGN_CORNERS"
                             : "DEFAULT");
}

Results upsampled_to_nearest(Call &n) {
  Tensor x = n.input();
  return resize(x, scaled_sizes(n, x),
                {.mode = "nearest", .coordinates = "asymmetric", .rounding = "floor"});
}

Results to_given_shape(Call &n) {
  Tensor x = n.input();
  Shape given = n.counts("shape");
  int64_t axes = n.integer("resized_dims");
  if (axes < 0 || axes > std::min(std::ssize(given), x.rank()))
    fail("resized_dims must be from 0 to ", std::min(std::ssize(given), x.rank()), ", got ", axes);
  Shape sizes = sublist(given, std::ssize(given) - axes, std::ssize(given));
  // A size of 0 keeps that of the axis.
  for (int64_t i = 0; i < axes; ++i)
    if (sizes[i] == 0 || depends_on_data(sizes[i]))
      sizes[i] = sizes[i] + Dim::max(1 - sizes[i], 0) * x.dim(i - axes);
  bool is_linear = n.choice("interpolation_mode", {"LINEAR", "NEAREST_NEIGHBOR"}) == "LINEAR";
  return (is_linear ? linear : nearest)(x, sizes, sampling_mode(n));
}

} // namespace

Tensor weighted_sum(const Tensor &x, int64_t axis, const Taps &taps) {
  Tensor total;
  for (int64_t tap = 0; tap < taps.positions.dim(0).value(); ++tap) {
    Tensor weight = astype(entry_along(taps.weights, 0, tap), x.dtype());
    weight = reshape(weight, joined(weight.shape(), Shape(x.rank() - axis - 1, 1)));
    Tensor term = take(x, entry_along(taps.positions, 0, tap), axis) * weight;
    // An infinity or a NaN must not propagate through a tap of weight 0.
    term = where(equal(weight, 0), 0, term);
    total = total ? total + term : term;
  }
  return total;
}

std::string sampling_mode(Call &n) {
  return n.choice("sampling_mode", {"DEFAULT", "STRICT_ALIGN_CORNERS", "ALIGN_CORNERS",
                                    "OFFSET_CORNERS", "UNALIGN_CORNERS"});
}

Tensor sample_points(const std::string &mode, const Tensor &span, const Dim &count) {
  Tensor index = counting(graph_of(span), count, span.dtype());
  Dim gaps = Dim::max(count - 1, 1);
  if (mode == "STRICT_ALIGN_CORNERS") return index * span / gaps;
  if (mode == "ALIGN_CORNERS") return (index * 2 + (gaps - (count - 1))) * span / (gaps * 2);
  Tensor steps = mode == "DEFAULT" ? index : index + 0.5;
  Tensor points = steps * (mode == "OFFSET_CORNERS" ? maximum(span, 1) : span + 1) / count;
  return minimum(maximum(mode == "UNALIGN_CORNERS" ? points - 0.5 : points, 0), span);
}

std::vector<Rule> resize_rules() {
  return {
      {"resize", 17, to_given_shape},
      {"resize_bilinear", 15,
       [](Call &n) -> Results { return linear(n.input(), target_sizes(n), sampling_mode(n)); }},
      {"resize_nearest_neighbor", 15,
       [](Call &n) -> Results { return nearest(n.input(), target_sizes(n), "DEFAULT"); }},
      {"upsample_bilinear", 15, upsampled_linearly},
      {"upsample_nearest_neighbor", 15, upsampled_to_nearest},
  };
}

} // namespace sartor::coreml
