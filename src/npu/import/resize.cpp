// TOSA's resize places its points by a ratio of integers, which `resize` has no mode for.
#include "npu/import/rules.h"
#include "support/integer.h"

namespace sartor::tosa {
namespace {

/// `axis` is 1 or 2. Integers come out scaled by the ratio's numerator.
Tensor resized_along(const Call &c, const Tensor &x, int64_t axis) {
  int64_t numerator = c.sizes(1)[2 * axis - 2], denominator = c.sizes(1)[2 * axis - 1];
  int64_t offset = c.sizes(2)[axis - 1], last = c.values[0].shape[axis] - 1;
  Ints below, above, nearest;
  std::vector<double> shares;
  for (int64_t i = 0; i < c.result.shape[axis]; ++i) {
    int64_t point = i * denominator + offset;
    int64_t pixel = floor_divide(point, numerator), rest = point - pixel * numerator;
    below.push_back(std::clamp<int64_t>(pixel, 0, last));
    above.push_back(std::clamp<int64_t>(pixel + 1, 0, last));
    nearest.push_back(2 * rest >= numerator ? above.back() : below.back());
    shares.push_back(static_cast<double>(rest) /
                     static_cast<double>(is_float(x.dtype()) ? numerator : 1));
  }
  if (c.attributes.mode == ResizeMode::nearest) return take(x, Array::from(nearest), axis);
  Tensor share = constant(
      c.graph, converted(Array::from(shares, joined(Ints{std::ssize(shares)}, Ints(3 - axis, 1))),
                         x.dtype()));
  Tensor first = take(x, Array::from(below), axis);
  first = first * ((is_float(x.dtype()) ? 1 : numerator) - share);
  return first + take(x, Array::from(above), axis) * share;
}

Tensor resized(const Call &c) {
  Tensor x =
      c.attributes.mode == ResizeMode::nearest ? c[0] : as(c[0], computed_type(c.result.dtype));
  return as(resized_along(c, resized_along(c, x, 1), 2), c.result.dtype);
}

} // namespace

Rules resize_rules() { return {{Code::resize, resized}}; }

} // namespace sartor::tosa
