#include "graph/spatial/geometry.h"
#include "graph/spatial/interpolation.h"
#include "support/integer.h"
#include "support/shape/polynomial.h"

namespace sartor::ops {
namespace {

constexpr int64_t max_repeats = 32;
constexpr int64_t max_short_row = 7;

Resample as_resample(const Resize &op) {
  return {op.x,
          {},
          {},
          op.sizes,
          op.axes,
          op.mode,
          op.coordinates,
          op.rounding,
          op.antialias,
          op.exclude_outside,
          op.cubic_coefficient,
          0};
}

/// In the order of the sizes.
Ints resized_axes(const Resample &op) {
  int64_t count = std::ssize(op.sizes);
  if (count > op.x.rank()) fail("sizes may have ", op.x.rank(), " entries at most, got ", op.sizes);
  Ints axes = op.axes.empty() ? axis_range(op.x.rank() - count, op.x.rank()) : op.axes;
  expect_length("axes", axes, count);
  resolve_axes(axes, op.x.rank());
  for (int64_t &axis : axes) axis = normalize_axis(axis, op.x.rank());
  return axes;
}

/// Resamples along one of an op's axes. Coordinates are float64, and a ratio of sizes is applied by
/// multiplying and then dividing, so that a point on a pixel or halfway between two is exact.
class AxisResampler {
public:
  AxisResampler(const Resample &op, int64_t number)
      : op_(op), number_(number), axis_(resized_axes(op)[number]), from_(op.x.dim(axis_)),
        to_(op.sizes[number]) {}

  bool changes_nothing() const { return from_ == to_ && !op_.scales && !op_.region; }

  /// The sort key of this axis's pass. Shrinking passes come first and growing passes last, which
  /// keeps intermediate results small. The innermost axes may need gathers, and so are handled
  /// while the data is smallest.
  int64_t priority() const {
    return provably_at_most(to_, from_) ? axis_ - op_.x.rank() : op_.x.rank() - axis_;
  }

  int64_t axis() const { return axis_; }

  /// `x` may still hold integers.
  Tensor blended(const Tensor &x) const {
    Taps wanted = taps(coordinates());
    DType dtype = blending_type(x);
    bool has_short_rows =
        provably_at_most(element_count(sublist(x.shape(), axis_ + 1, x.rank())), max_short_row);
    if (!widens() || provably_at_most(from_, to_)) return blend(astype(x, dtype), axis_, wanted);
    if (!has_short_rows) return blend(x, axis_, wanted);
    if (provably_at_most(element_count(sublist(x.shape(), 0, axis_)), max_short_row))
      return blend(astype(x, dtype), axis_, wanted);
    // Each of the many taps would be a gather of single elements. With this axis first, it is a
    // whole row. Adding -0 changes no value, but makes the transpose a copy and not a view.
    Ints order = joined(axis_range(axis_, x.rank()), axis_range(0, axis_));
    Tensor rows = astype(transpose(x, order), dtype) + -0.0;
    return transpose(blend(rows, 0, wanted), inverse_permutation(order));
  }

  Tensor nearest_pixels() const {
    return clip(astype(rounded(coordinates()), DType::int64), 0, from_ - 1);
  }

  /// The repeat factor, if nearest-neighbour resizing only repeats each input pixel.
  std::optional<Dim> repeats() const {
    const std::string &mode = op_.coordinates;
    bool starts_on_pixel = mode == "asymmetric" || mode == "tf_half_pixel_for_nn";
    bool is_centred = mode.starts_with("half_pixel") || mode == "pytorch_half_pixel";
    bool stays_in_pixel = op_.rounding == "floor"
                              ? starts_on_pixel
                              : is_centred && op_.rounding.starts_with("round_prefer");
    if (op_.scales || !stays_in_pixel || from_ == 0) return std::nullopt;
    for (int64_t factor = 2; factor <= max_repeats; ++factor)
      if (to_ == from_ * factor) return factor;
    return std::nullopt;
  }

  Tensor fill_outside(const Tensor &y) const {
    Tensor points = coordinates();
    Tensor is_inside = equal(points, clip(points, 0, from_ - 1));
    Tensor mask = reshape(is_inside, joined(Shape{to_}, Shape(y.rank() - axis_ - 1, 1)));
    return where(mask, y, scalar_like(y, op_.fill));
  }

private:
  bool widens() const { return op_.antialias && (op_.scales || !provably_at_most(from_, to_)); }

  Tensor wide_entry(const Tensor &list, int64_t index) const {
    return astype(entry_along(list, 0, index), DType::float64);
  }

  Tensor scale() const {
    return op_.scales ? wide_entry(op_.scales, number_) : divide(number(to_), from_);
  }

  Tensor number(const Dim &size) const {
    return astype(reshape(sartor::sizes(graph_of(op_.x), {size}), {}), DType::float64);
  }

  Tensor unscaled(const Tensor &length) const {
    if (!op_.scales) return length * from_ / to_;
    Tensor quotient = length / scale();
    // A float32 scale such as 0.6 is slightly off, and rounding to its type restores the ties.
    return op_.mode == "nearest" ? astype(astype(quotient, op_.scales.dtype()), DType::float64)
                                 : quotient;
  }

  Tensor coordinates() const {
    Tensor index = counting(graph_of(op_.x), to_, DType::float64);
    const std::string &mode = op_.coordinates;
    if (mode == "asymmetric") return unscaled(index);
    if (mode == "align_corners") return index * (from_ - 1) / Dim::max(to_ - 1, 1);
    if (mode == "tf_crop_and_resize") {
      Tensor start = wide_entry(op_.region, number_);
      return spaced_points(index, to_, start,
                           wide_entry(op_.region, std::ssize(op_.sizes) + number_), from_);
    }
    Tensor centre = unscaled(index + 0.5);
    if (mode == "tf_half_pixel_for_nn") return where(equal(scale(), 1), index, centre);
    if (mode == "pytorch_half_pixel") return (centre - 0.5) * Dim::min(to_ - 1, 1);
    if (mode == "half_pixel") return centre - 0.5;
    Tensor margin = (from_ - unscaled(number(to_))) / 2;
    return centre - 0.5 + margin;
  }

  Tensor rounded(const Tensor &points) const {
    if (op_.rounding == "floor") return floor(points);
    if (op_.rounding == "ceil") return ceil(points);
    if (op_.rounding == "round_prefer_floor") return ceil(points - 0.5);
    if (op_.rounding == "round_prefer_ceil") return floor(points + 0.5);
    std::array choices{ceil(points), floor(points)};
    return where(less(scale(), 1), choices[0], choices[1]);
  }

  Taps taps(const Tensor &points) const {
    Filter filter{op_.mode, op_.cubic_coefficient};
    // An explicit scale may give up to half a pixel less than the output size.
    Dim doubled_size = Dim::max(to_ * 2 - (op_.scales ? 1 : 0), 1);
    Dim reach = Dim::max(ceil_divide(from_ * 2 * filter.radius(), doubled_size), filter.radius());
    Taps taps = widens() ? filter.taps(points, reach, minimum(scale(), 1)) : filter.taps(points);
    taps = op_.exclude_outside ? taps.without_outside(from_) : taps.clamped(from_);
    if (!widens() && !op_.exclude_outside) return taps;
    Tensor total = sum(taps.weights, 0);
    return {taps.positions, taps.weights / where(equal(total, 0), 1, total)};
  }

  const Resample &op_;
  int64_t number_, axis_;
  Dim from_, to_;
};

/// Ordered by `AxisResampler::turn`.
using Passes = std::map<int64_t, AxisResampler>;

Tensor nearest(const Tensor &x, const Passes &passes) {
  Shape factors(x.rank(), 1);
  bool only_repeats = true;
  for (const auto &[turn, pass] : passes) {
    only_repeats = only_repeats && pass.repeats();
    factors[pass.axis()] = pass.repeats().value_or(1);
  }
  if (!only_repeats) {
    std::map<int64_t, Tensor> picks;
    for (const auto &[turn, pass] : passes) picks[pass.axis()] = pass.nearest_pixels();
    return take_each(x, picks);
  }
  Shape apart, repeated, merged;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    apart = joined(apart, Shape{x.dim(axis), 1});
    repeated = joined(repeated, Shape{x.dim(axis), factors[axis]});
    merged.push_back(x.dim(axis) * factors[axis]);
  }
  return reshape(broadcast_to(reshape(x, apart), repeated), merged);
}

/// Where each of the target's channels is among the source's.
Ints picked_channels(const FromPixels &op) {
  Ints picked;
  for (char letter : op.target) {
    if (std::ranges::count(op.source, letter) != 1)
      fail("each letter of the target ", quote(op.target), " must be once in the source, got ",
           quote(op.source));
    picked.push_back(static_cast<int64_t>(op.source.find(letter)));
  }
  return picked;
}

} // namespace

TensorType Resize::infer() const {
  expect_choice(
      "coordinates", coordinates,
      {"half_pixel", "pytorch_half_pixel", "tf_half_pixel_for_nn", "asymmetric", "align_corners"});
  expect_choice("rounding", rounding, {"floor", "ceil", "round_prefer_floor", "round_prefer_ceil"});
  return as_resample(*this).infer();
}

Tensor Resize::decompose() const {
  return resample(
      x, {}, {},
      {sizes, axes, mode, coordinates, rounding, antialias, exclude_outside, cubic_coefficient});
}

TensorType Resample::infer() const {
  expect_choice("mode", mode, {"nearest", "linear", "cubic"});
  expect_choice("coordinates", coordinates,
                {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "tf_half_pixel_for_nn",
                 "asymmetric", "align_corners", "tf_crop_and_resize"});
  expect_choice("rounding", rounding,
                {"floor", "ceil", "round_prefer_floor", "round_prefer_ceil", "ceil_if_shrinking"});
  if (mode != "nearest") expect_blendable(x);
  if ((coordinates == "tf_crop_and_resize") != bool(region))
    fail("expected a region with tf_crop_and_resize and only then, got ", region ? "one" : "none",
         " with ", coordinates);
  for (const Tensor &list : {scales, region})
    if (list && !is_float(list.dtype()))
      fail("scales and a region must hold floats, got ", list.type());
  if (scales) expect_shape("scales", scales, {sizes.size()});
  if (region) expect_shape("the region", region, {2 * sizes.size()});

  TensorType type = x.type();
  Ints along = resized_axes(*this);
  for (size_t i = 0; i < sizes.size(); ++i) {
    require_size(sizes[i]);
    require({Relation::at_most, Dim::min(sizes[i], 1), x.dim(along[i]),
             "resizing needs an axis of size {} or more, got {}"});
    type.shape[along[i]] = sizes[i];
  }
  return type;
}

Tensor Resample::decompose() const {
  Passes passes;
  for (int64_t i = 0; i < std::ssize(sizes); ++i)
    if (AxisResampler pass(*this, i); !pass.changes_nothing())
      passes.emplace(pass.priority(), pass);
  if (passes.empty()) return x;
  Tensor y = mode == "nearest" ? nearest(x, passes) : x;
  if (mode != "nearest")
    for (const auto &[turn, pass] : passes) y = pass.blended(y);
  if (region)
    for (const auto &[turn, pass] : passes) y = pass.fill_outside(y);
  return mode == "nearest" ? y : rounded_to(y, x.dtype());
}

TensorType FromPixels::infer() const {
  if (pixels.dtype() != DType::uint8 || pixels.rank() < 3)
    fail("pixels must be uint8 of rank 3 or more, got ", pixels.type());
  require_equal(pixels.dim(-1), source.size(),
                "the buffer's channels ({}) must equal the source's letters ({})");
  Dim channels = picked_channels(*this).size();
  for (const Tensor &operand : {scale, bias})
    if (operand) require_broadcasts_to(operand.shape(), {channels});
  return {scale  ? scale.dtype()
          : bias ? bias.dtype()
                 : DType::float32,
          joined(sublist(pixels.shape(), 0, pixels.rank() - 3),
                 Shape{channels, pixels.dim(-3), pixels.dim(-2)})};
}

Tensor FromPixels::decompose() const {
  int64_t axis = pixels.rank() - 3;
  Tensor planes = transpose(pixels, joined(axis_range(0, axis), Ints{axis + 2, axis, axis + 1}));
  Tensor y = astype(take(planes, Array::from(picked_channels(*this)), axis), infer().dtype);
  if (scale) y = y * expand_dims(scale, {-2, -1});
  return bias ? y + expand_dims(bias, {-2, -1}) : y;
}

} // namespace sartor::ops
