// Interpolation and sampling.
#include "import/torch/rules.h"

#include "graph/spatial/interpolation.h"
#include "import/common/indexing.h"
#include "support/dtype/element.h"
#include "support/integer.h"

#include <numbers>

namespace sartor::torch {
namespace {

/// One axis of an upsampling op.
struct ResizedAxis {
  /// Whether the coordinates follow from the two sizes alone.
  bool is_ratio() const {
    std::optional<Fraction> exact = fraction();
    return scale <= 0 || drops_scale == 1 ||
           (exact && to * exact->denominator == from * exact->numerator);
  }

  struct Fraction {
    int64_t numerator, denominator;
  };
  /// The scale, if it has so few bits that its product with a size is exact.
  std::optional<Fraction> fraction() const {
    for (int64_t denominator = 1; denominator <= 1024; denominator *= 2)
      if (double product = scale * static_cast<double>(denominator);
          product == std::floor(product) && std::abs(product) < 0x1p20)
        return Fraction{static_cast<int64_t>(product), denominator};
    return std::nullopt;
  }

  /// How many pixels of the input one of the result spans, rounded as PyTorch does for `dtype`.
  Tensor step(const Graph &graph, DType dtype) const {
    if (scale > 0 && drops_scale == 0)
      return number_tensor(graph, Value::of_real(1 / scale), dtype);
    Tensor ratio = number_tensor(graph, Value::of_integer(from), dtype) / Dim::max(to, 1);
    if (is_ratio()) return ratio;
    return where(number_tensor(graph, Value::of_flag(drops_scale), DType::boolean), ratio,
                 1 / scale);
  }

  int64_t axis;
  Dim from, to = 0;
  /// 0 if none is given.
  double scale = 0;
  /// 1 at the sizes for which PyTorch takes a short cut that ignores the scale, and otherwise 0.
  Dim drops_scale = 0;
};

Dim size_test(Call &n, std::string_view comparison, const Dim &a, const Dim &b) {
  return apply_to_numbers(n.graph, comparison, {Value::of_integer(a), Value::of_integer(b)})
      .integer;
}

std::vector<ResizedAxis> resized_axes_of(Call &n, const Tensor &x) {
  constexpr std::array<Call::Name, 3> scale_names{"scales_w", "scales_h", "scales_d"};
  Shape sizes = n.sizes("output_size");
  std::vector<Value> factors;
  if (n.has("scale_factors")) factors = n.value("scale_factors").items;
  int64_t count = x.rank() - 2;
  if (count < 1 || count > 3 || std::ssize(sizes) + std::ssize(factors) != count)
    fail("expected a size or a scale factor for each spatial axis of ", x.type(), ", got ",
         sizes.size() + factors.size());
  std::vector<ResizedAxis> axes;
  for (int64_t i = 0; i < count; ++i) {
    ResizedAxis &a = axes.emplace_back(i + 2, x.dim(i + 2));
    if (factors.empty()) {
      a.to = sizes[i];
      a.scale = n.real(count == 1 ? "scales" : scale_names[count - 1 - i], 0);
      continue;
    }
    const Value &factor = factors[i];
    if (!factor.is_number() || factor.tensor) fail("a scale factor must be constant, got ", factor);
    a.scale = factor.kind == Value::Kind::real ? factor.real
                                               : static_cast<double>(factor.integer.value());
    if (auto exact = a.fraction())
      a.to = a.from * exact->numerator / exact->denominator;
    else if (a.from.is_constant())
      a.to = convert_element<int64_t>(static_cast<double>(a.from.value()) * a.scale);
    else
      a.to = bind_sizes(astype(astype(sartor::sizes(n.graph, {a.from}), DType::float64) * a.scale,
                               DType::int64))[0];
  }
  return axes;
}

Tensor upsampled_input(Call &n) { return n.input(n.has("input") ? "input" : "self"); }

/// PyTorch's kernel for small or channels-last images copies or doubles an axis whose sizes allow
/// that, whatever the scale. So does its backward kernel, for any image.
void drop_nearest_scales(Call &n, const Tensor &x, std::vector<ResizedAxis> &axes) {
  constexpr int64_t max_small_sides = 128, min_channels = 4;
  bool is_backward = n.has("input_size");
  if (std::ranges::all_of(axes, &ResizedAxis::is_ratio) || (axes.size() == 1 && !is_backward))
    return;
  Dim uses_kernel = is_backward ? 1
                    : axes.size() == 2
                        ? size_test(n, "le", axes[0].to + axes[1].to, max_small_sides)
                        : 0;
  if (!is_backward && !n.first_meta().is_contiguous() && n.first_meta().memory_order().back() == 1)
    uses_kernel = Dim::max(uses_kernel, size_test(n, "ge", x.dim(1), min_channels));
  for (ResizedAxis &a : axes)
    if (a.scale > 1 && a.scale < 3)
      a.drops_scale = uses_kernel * size_test(n, "eq", a.to, a.from * (a.scale < 2 ? 1 : 2));
}

/// PyTorch finds each pixel in float32, and so not always the one that exact arithmetic would.
template <bool IsCentred>
Results import_upsample_nearest(Call &n) {
  // Up to this factor, float32 does find each pixel that many times.
  constexpr int64_t max_exact_factor = 32;
  Tensor x = upsampled_input(n);
  Shape repeated = sublist(x.shape(), 2, x.rank());
  std::map<int64_t, Tensor> picks;
  std::vector<ResizedAxis> axes = resized_axes_of(n, x);
  if (!IsCentred) drop_nearest_scales(n, x, axes);
  for (const ResizedAxis &a : axes) {
    auto is_factor = [&](int64_t factor) { return a.to == a.from * factor; };
    if (a.is_ratio() && std::ranges::any_of(axis_range(1, max_exact_factor + 1), is_factor)) {
      repeated[a.axis - 2] = a.to;
      continue;
    }
    Tensor points = counting(n.graph, a.to, DType::float32) + (IsCentred ? 0.5 : 0.0);
    points = points * a.step(n.graph, DType::float32);
    picks[a.axis] = minimum(astype(points, DType::int64), a.from - 1);
  }
  if (!picks.empty()) x = take_each(x, picks);
  for (const auto &[axis, pick] : picks) repeated[axis - 2] = x.dim(axis);
  return resize(x, repeated, {.mode = "nearest", .coordinates = "asymmetric", .rounding = "floor"});
}

Tensor lanczos_weights(const Tensor &distance) {
  Tensor angle = distance * std::numbers::pi, wave = sin(angle) * 3;
  wave = wave * sin(angle / 3);
  wave = wave / square(angle);
  wave = where(equal(distance, 0), 1, wave);
  return where(less(abs(distance), 3), wave, 0);
}

/// The antialiasing that `resample` lacks: Lanczos's filter, and PyTorch's `align_corners`, which
/// here changes the step but not where the first pixel lies.
Tensor filtered_along(const Tensor &x, const ResizedAxis &a, const std::string &mode,
                      bool aligns_corners) {
  Graph graph = graph_of(x);
  ResizedAxis gaps{a.axis, (a.from - 1) * Dim::min(a.to - 1, 1), a.to - 1};
  Tensor step = (aligns_corners ? gaps : a).step(graph, DType::float64);
  Tensor squeeze = reciprocal(maximum(step, 1));
  Tensor points = (counting(graph, a.to, DType::float64) + 0.5) * step - 0.5;
  Filter filter{mode == "cubic" ? mode : "linear", -0.5};
  int64_t radius = mode == "lanczos" ? 3 : filter.radius();
  Dim reach = Dim::max(ceil_divide(a.from * radius, Dim::max(a.to - 1, 1)), radius);
  Taps taps = filter.taps(points, reach, squeeze);
  if (mode == "lanczos")
    taps.weights = lanczos_weights((astype(taps.positions, DType::float64) - points) * squeeze);
  taps = taps.without_outside(a.from);
  Tensor total = sum(taps.weights, 0);
  return blend(x, a.axis, {taps.positions, taps.weights / where(equal(total, 0), 1, total)});
}

Results interpolated(Call &n, const std::string &mode, bool antialias) {
  Tensor x = upsampled_input(n);
  bool aligns_corners = n.flag("align_corners");
  std::vector<ResizedAxis> axes = resized_axes_of(n, x);
  // PyTorch copies an axis that keeps its size, whatever the scale, except in its plain cubic.
  for (ResizedAxis &a : axes)
    if (a.scale > 1 && a.scale < 2 && (mode != "cubic" || antialias))
      a.drops_scale = size_test(n, "eq", a.from, a.to);
  std::erase_if(axes, [](const ResizedAxis &a) { return a.from == a.to && a.is_ratio(); });
  if (antialias && (aligns_corners || mode == "lanczos")) {
    for (const ResizedAxis &a : axes | std::views::reverse)
      x = rounded_to(filtered_along(x, a, mode, aligns_corners), x.dtype());
    return x;
  }
  if (axes.empty()) return x;
  ResampleOptions options{.mode = mode,
                          .coordinates = aligns_corners ? "align_corners" : "half_pixel",
                          .antialias = antialias,
                          .exclude_outside = antialias,
                          .cubic_coefficient = antialias ? -0.5 : -0.75};
  Tensors scales;
  bool has_scales = !aligns_corners && !std::ranges::all_of(axes, &ResizedAxis::is_ratio);
  for (const ResizedAxis &a : axes) {
    options.axes.push_back(a.axis);
    options.sizes.push_back(a.to);
    if (has_scales) scales.push_back(reciprocal(a.step(n.graph, DType::float64)));
  }
  if (has_scales) return resample(x, stack(scales), {}, options);
  return resize(x, options.sizes,
                {options.axes, mode, options.coordinates, options.rounding, antialias, antialias,
                 options.cubic_coefficient});
}

Results import_upsample_linear(Call &n) { return interpolated(n, "linear", false); }

Results import_grid_sampler(Call &n) {
  auto choice = [&](Call::Name name, const std::array<const char *, 3> &choices) {
    int64_t number = n.integer(name);
    if (number < 0 || number > 2) fail(name, " must be 0, 1 or 2, got ", number);
    return choices[number];
  };
  return grid_sample(n.input("input"), n.input("grid"),
                     choice("interpolation_mode", {"linear", "nearest", "cubic"}),
                     choice("padding_mode", {"zeros", "border", "reflection"}),
                     n.flag("align_corners"));
}

Results import_affine_grid(Call &n) {
  Shape size = n.sizes("size");
  if (size.size() < 4) fail("size must have 4 or 5 entries, got ", size);
  return affine_grid(n.input("theta"), sublist(size, 2, std::ssize(size)), n.flag("align_corners"));
}

/// The arguments that torchvision's region ops share. A row of `rois` is an image's index and a
/// box.
struct Regions {
  explicit Regions(Call &n)
      : x(n.input("input")), boxes(slice(n.converted("rois", x.dtype()), {1}, {5}, {1})),
        images(astype(entry_along(n.input("rois"), 1, 0), DType::int64)),
        sizes{n.size("pooled_height"), n.size("pooled_width")}, scale(n.real("spatial_scale")) {}

  Tensor x, boxes, images;
  Shape sizes;
  double scale;
};

Results import_roi_align(Call &n) {
  Regions r(n);
  int64_t samples = std::max<int64_t>(n.integer("sampling_ratio"), 0);
  return roi_align(r.x, r.boxes, r.images, r.sizes,
                   {r.scale, samples, "average", n.flag("aligned")});
}

Results import_roi_pool(Call &n) {
  Regions r(n);
  return roi_pool(r.x, r.boxes, r.images, r.sizes, r.scale);
}

} // namespace

std::vector<Rule> resize_rules() {
  return {
      {"aten._upsample_bicubic2d_aa", [](Call &n) { return interpolated(n, "cubic", true); }},
      {"aten._upsample_bilinear2d_aa", [](Call &n) { return interpolated(n, "linear", true); }},
      {"aten._upsample_lanczos2d_aa", [](Call &n) { return interpolated(n, "lanczos", true); }},
      {"aten._upsample_nearest_exact1d", import_upsample_nearest<true>},
      {"aten._upsample_nearest_exact2d", import_upsample_nearest<true>},
      {"aten._upsample_nearest_exact3d", import_upsample_nearest<true>},
      {"aten.affine_grid_generator", import_affine_grid},
      {"aten.grid_sampler", import_grid_sampler},
      {"aten.grid_sampler_2d", import_grid_sampler},
      {"aten.grid_sampler_3d", import_grid_sampler},
      {"aten.upsample_bicubic2d", [](Call &n) { return interpolated(n, "cubic", false); }},
      {"aten.upsample_bilinear2d", import_upsample_linear},
      {"aten.upsample_linear1d", import_upsample_linear},
      {"aten.upsample_nearest1d", import_upsample_nearest<false>},
      {"aten.upsample_nearest2d", import_upsample_nearest<false>},
      {"aten.upsample_nearest3d", import_upsample_nearest<false>},
      {"aten.upsample_trilinear3d", import_upsample_linear},
      {"torchvision.roi_align", import_roi_align},
      {"torchvision.roi_pool", import_roi_pool},
  };
}

} // namespace sartor::torch
