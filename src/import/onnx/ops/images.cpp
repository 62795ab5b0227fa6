#include "import/onnx/rules.h"

#include "graph/spatial/interpolation.h"
#include "support/dtype/element.h"

#include <numeric>

namespace sartor::onnx {
namespace {

/// A list of floats, of which any entries may be constant.
struct FloatList {
  FloatList() = default;
  FloatList(const Tensor &list, const std::optional<Array> &value, int64_t length,
            std::string_view name) {
    if (!is_float(list.dtype()) || list.rank() != 1 ||
        (list.dim(0).is_constant() && list.dim(0) != length))
      fail(name, " must be ", length, " floats, got ", list.type());
    tensor = reshape(list, {length});
    if (value)
      add(*value);
    else if (auto joined_parts = match<ops::Concatenate>(list))
      add_constant_parts(joined_parts->arrays);
    known.resize(length);
  }

  Tensor picked(const Ints &entries) const { return take(tensor, Array::from(entries), 0); }

  Tensor tensor;
  std::vector<std::optional<double>> known;

private:
  void add(const Array &values) {
    std::ranges::copy(get_elements<double>(values), std::back_inserter(known));
  }

  /// Exporters concatenate constant scales of 1 for the batch and the channels with the scales that
  /// they compute.
  void add_constant_parts(const std::vector<Tensor> &parts) {
    for (const Tensor &part : parts) {
      auto stored = match<ops::Constant>(part);
      if (!stored) return;
      add(stored->value);
    }
  }
};

/// floor(size * scale) where that is an expression. The product is a float32, as the scale is: ten
/// times 0.7 must be 7.
std::optional<Dim> scaled_size(const Dim &size, double scale) {
  constexpr double largest_scale = 1 << 24;
  if (!(scale > 0 && scale <= largest_scale))
    fail("scales must be above 0 and ", largest_scale, " at most, got ", scale);
  // With so few binary digits, the product is exact.
  constexpr int64_t denominator = 256;
  if (double numerator = scale * denominator; numerator == std::floor(numerator)) {
    int64_t shared = std::gcd(static_cast<int64_t>(numerator), denominator);
    return size * (static_cast<int64_t>(numerator) / shared) / (denominator / shared);
  }
  if (!size.is_constant()) return std::nullopt;
  return convert_element<int64_t>(static_cast<float>(size.value()) * static_cast<float>(scale));
}

/// Collects what any version of Resize or Upsample asks for, and builds it.
class Resizing {
public:
  Resizing(Node &n, ResampleOptions options) : n_(n), x_(n.input(0)), options_(std::move(options)) {
    Ints &axes = options_.axes;
    if (axes.empty()) axes = axis_range(0, x_.rank());
    resolve_axes(axes, x_.rank());
    for (int64_t axis : axes) input_.push_back(x_.dim(axis));
  }

  void crop_to(size_t input) { region_ = {n_.input(input), n_.known(input), 2 * count(), "roi"}; }

  Tensor by_scales(const Tensor &scales, const std::optional<Array> &value) {
    scales_ = {scales, value, count(), "scales"};
    Shape computed;
    for (int64_t i = 0; i < count(); ++i) {
      std::optional<double> scale = scales_.known[i];
      std::optional<Dim> size = scale ? scaled_size(input_[i], *scale) : std::nullopt;
      if (!size && computed.empty()) computed = sizes_in_a_run();
      output_.push_back(size ? *size : computed[i]);
    }
    return build();
  }

  Tensor by_sizes(const Shape &wanted, const std::string &policy) {
    expect_length("sizes", wanted, count());
    output_ = wanted;
    if (policy != "stretch" && count() > 0) keep_aspect_ratio(wanted, policy == "not_larger");
    return build();
  }

private:
  int64_t count() const { return std::ssize(input_); }

  Shape sizes_in_a_run() const {
    Tensor scales = astype(scales_.tensor, DType::float32);
    Tensor lengths =
        astype(floor(astype(sizes(n_.graph, input_), DType::float32) * scales), DType::int64);
    // A negative size fails the run, as a scale of 0 or NaN must.
    Tensor refused = minimum(lengths, -1);
    return n_.sizes_of(where(greater(scales, 0), lengths, refused));
  }

  void keep_aspect_ratio(const Shape &wanted, bool fits_inside) {
    for (int64_t axis = 0; axis < count(); ++axis) {
      n_.require({Relation::at_most, 0, wanted[axis], "sizes must be {} or more, got {}"});
      n_.require({Relation::at_most, 1, input_[axis], "a ratio needs sizes of {} or more, got {}"});
      for (int64_t other = 0; other < count(); ++other) {
        if (other == axis) continue;
        Dim rounded = (wanted[other] * input_[axis] * 2 + input_[other]) / (input_[other] * 2);
        output_[axis] = (fits_inside ? Dim::min : Dim::max)(output_[axis], rounded);
      }
    }
    Tensor lengths = astype(sizes(n_.graph, wanted), DType::float64);
    Tensor ratios = lengths / astype(sizes(n_.graph, input_), DType::float64);
    scales_ = {
        broadcast_to(fits_inside ? min(ratios) : max(ratios), {count()}), {}, count(), "scales"};
  }

  /// Whether an axis's scale is the ratio of its sizes.
  bool is_plain(int64_t i) const {
    if (!scales_.tensor) return true;
    std::optional<double> scale = scales_.known[i];
    return scale && *scale == std::floor(*scale);
  }

  bool is_unchanged(int64_t i) const {
    bool is_whole = !region_.tensor || (region_.known[i] == 0 && region_.known[count() + i] == 1);
    return is_whole && is_plain(i) && input_[i] == output_[i];
  }

  Tensor build() const {
    Ints changed = axis_range(0, count());
    std::erase_if(changed, [&](int64_t i) { return is_unchanged(i); });
    ResampleOptions options = options_;
    options.axes = permute(options.axes, changed);
    options.sizes = permute(output_, changed);
    Ints ends = changed;
    for (int64_t &end : ends) end += count();
    Tensor scales = std::ranges::all_of(changed, [&](int64_t i) { return is_plain(i); })
                        ? Tensor()
                        : scales_.picked(changed);
    Tensor region = region_.tensor ? region_.picked(joined(changed, ends)) : Tensor();
    return resample(x_, scales, region, options);
  }

  Node &n_;
  Tensor x_;
  ResampleOptions options_;
  Shape input_, output_;
  FloatList scales_, region_;
};

/// Up to opset 10, there was one way to place the points.
Resizing early_resizing(Node &n) {
  std::string mode = n.text("mode", "nearest");
  // Early exporters wrote the second name.
  expect_choice("mode", mode, {"nearest", "linear", "bilinear"});
  return {n,
          {.mode = mode == "nearest" ? mode : "linear",
           .coordinates = "asymmetric",
           .rounding = "ceil_if_shrinking"}};
}

Results resize_by_attribute(Node &n) {
  Array scales = Array::from(n.attribute<std::vector<double>>("scales"));
  return early_resizing(n).by_scales(astype(constant(n.graph, scales), DType::float32), scales);
}

Results resize_by_scales(Node &n) { return early_resizing(n).by_scales(n.input(1), n.known(1)); }

Results resize_in_any_way(Node &n) {
  ResampleOptions options{{},
                          n.list("axes"),
                          n.text("mode", "nearest"),
                          n.text("coordinate_transformation_mode", "half_pixel"),
                          n.text("nearest_mode", "round_prefer_floor"),
                          n.flag("antialias"),
                          n.flag("exclude_outside"),
                          n.real("cubic_coeff_a", -0.75),
                          n.real("extrapolation_value", 0)};
  expect_choice("nearest_mode", options.rounding,
                {"floor", "ceil", "round_prefer_floor", "round_prefer_ceil"});
  std::string policy = n.text("keep_aspect_ratio_policy", "stretch");
  expect_choice("keep_aspect_ratio_policy", policy, {"stretch", "not_larger", "not_smaller"});
  // Opset 11 cannot omit an input, and passes an empty tensor instead.
  auto is_given = [&](size_t index) {
    return n.optional_input(index) && element_count(n.input(index).shape()) != 0;
  };
  Resizing resizing(n, options);
  n.optional_input(1); // The other modes pass over the region.
  if (options.coordinates == "tf_crop_and_resize") resizing.crop_to(1);
  bool has_scales = is_given(2);
  if (!is_given(3)) {
    if (!has_scales) fail("expected scales or sizes, got neither");
    return resizing.by_scales(n.input(2), n.known(2));
  }
  if (has_scales)
    n.require({Relation::equal, 0, element_count(n.input(2).shape()),
               "expected {} scales beside the sizes, got {}"});
  return resizing.by_sizes(n.sizes(3), policy);
}

Results sample_grid(Node &n, const std::string &mode) {
  return grid_sample(n.input(0), n.input(1), mode, n.text("padding_mode", "zeros"),
                     n.flag("align_corners"));
}

Results sample_flat_grid(Node &n) {
  std::string mode = n.text("mode", "bilinear");
  expect_choice("mode", mode, {"nearest", "bilinear", "bicubic"});
  return sample_grid(n, mode == "nearest" ? mode : mode.substr(2));
}

Results grid_of_matrices(Node &n) {
  Tensor theta = n.input(0);
  Shape size = n.sizes(1);
  if (size.size() != 4 && size.size() != 5) fail("size must have 4 or 5 entries, got ", size);
  Tensor grid = affine_grid(theta, sublist(size, 2, std::ssize(size)), n.flag("align_corners"));
  n.require({Relation::equal, size[0], theta.dim(0), "the batch ({}) must equal theta's ({})"});
  return grid;
}

Results align_regions(Node &n, const std::string &coordinates) {
  expect_choice("coordinate_transformation_mode", coordinates, {"half_pixel", "output_half_pixel"});
  std::string mode = n.text("mode", "avg");
  std::ranges::transform(mode, mode.begin(), [](unsigned char c) { return std::tolower(c); });
  expect_choice("mode", mode, {"avg", "max"});
  return roi_align(n.input(0), n.input(1), n.input(2),
                   {n.integer("output_height", 1), n.integer("output_width", 1)},
                   {.scale = n.real("spatial_scale", 1),
                    .samples = n.integer("sampling_ratio", 0),
                    .mode = mode == "avg" ? "average" : mode,
                    .half_pixel = coordinates == "half_pixel"});
}

Results pool_regions(Node &n) {
  if (n.input(1).rank() != 2) fail("rois must have rank 2, got ", n.input(1).type());
  n.require({Relation::equal, n.input(1).dim(1), 5, "the entries of a region ({}) must be {}"});
  Tensor images = astype(entry_along(n.input(1), 1, 0), DType::int64);
  return roi_pool(n.input(0), slice(n.input(1), {1}, {5}, {1}), images,
                  to_shape(n.attribute<Ints>("pooled_shape")), n.real("spatial_scale", 1));
}

Results crop_or_pad(Node &n) {
  Tensor x = n.input(0);
  Ints axes = n.has("axes") ? n.list("axes") : axis_range(0, x.rank());
  resolve_axes(axes, x.rank());
  Shape wanted = n.sizes(1);
  expect_length("shape", wanted, std::ssize(axes));
  Shape before(x.rank(), 0);
  Shape after = before;
  for (size_t i = 0; i < axes.size(); ++i) {
    int64_t axis = normalize_axis(axes[i], x.rank());
    n.require({Relation::at_most, 0, wanted[i], "sizes must be {} or more, got {}"});
    Dim kept = Dim::min(wanted[i], x.dim(axis));
    before[axis] = (wanted[i] - kept) / 2 - (x.dim(axis) - kept) / 2;
    after[axis] = wanted[i] - x.dim(axis) - before[axis];
  }
  return pad_ends(x, 0, before, after);
}

} // namespace

std::vector<Rule> image_rules() {
  return {
      {"AffineGrid", 20, grid_of_matrices},
      {"CenterCropPad", 18, crop_or_pad},
      {"GridSample", 16, sample_flat_grid},
      {"GridSample", 20, [](Node &n) { return sample_grid(n, n.text("mode", "linear")); }},
      {"MaxRoiPool", 1, pool_regions},
      {"Resize", 10, resize_by_scales},
      {"Resize", 11, resize_in_any_way},
      {"RoiAlign", 10, [](Node &n) { return align_regions(n, "output_half_pixel"); }},
      {"RoiAlign", 16,
       [](Node &n) {
         return align_regions(n, n.text("coordinate_transformation_mode", "half_pixel"));
       }},
      {"Upsample", 7, resize_by_attribute},
      {"Upsample", 9, resize_by_scales},
  };
}

} // namespace sartor::onnx
