#include "passes/quantized/centred.h"

#include "graph/rules.h"

namespace sartor {
namespace {

/// Small constants are folded already, and so show no cast.
bool is_constant_of_bytes(const Tensor &x) {
  if (!is_constant(x)) return false;
  return std::ranges::all_of(get_elements<int64_t>(constant_value(x)),
                             [](int64_t value) { return std::abs(value) <= byte_range; });
}

std::optional<Centred> centred_difference(const Tensor &x) {
  auto difference = match<ops::Subtract>(x);
  Viewed minuend(difference ? difference->x1 : x);
  auto wide = match<ops::Astype>(minuend.source);
  if (!wide || (difference && difference->x1.shape() != x.shape())) return std::nullopt;
  Tensor zero = difference ? difference->x2 : Tensor();
  if (auto cast = zero ? match<ops::Astype>(zero) : std::nullopt) zero = cast->x;
  std::optional<Centred> found = Centred::of(wide->x, zero);
  if (found) found->quantized = minuend.applied_to(found->quantized);
  return found;
}

} // namespace

std::optional<double> single_value(const Tensor &x) {
  if (!is_constant(x) || element_count(x.shape()) != 1) return std::nullopt;
  return get_element<double>(constant_value(x), 0);
}

std::optional<Centred> Centred::of(const Tensor &quantized, const Tensor &zero) {
  if (!is_integer(quantized.dtype()) || dtype_bits(quantized.dtype()) > 8) return std::nullopt;
  if (!zero) return Centred{quantized, {}};
  if (!is_integer(zero.dtype())) return std::nullopt;
  if (!is_constant(zero))
    return zero.dtype() == quantized.dtype() ? std::optional(Centred{quantized, zero})
                                             : std::nullopt;
  auto [lowest, highest] = value_range(quantized.dtype());
  std::vector<double> points = get_elements<double>(constant_value(zero));
  if (std::ranges::any_of(points, [&](double z) { return z < lowest || z > highest; }))
    return std::nullopt;
  return Centred{quantized, std::ranges::count(points, 0) == std::ssize(points) ? Tensor() : zero};
}

std::optional<Centred> Centred::behind(const Tensor &x) {
  Viewed viewed(x);
  std::optional<Centred> found = centred_difference(viewed.source);
  if (found) return found->seen_through(viewed);
  return is_constant_of_bytes(viewed.source) ? std::optional(Centred{x, {}}) : std::nullopt;
}

Centred Centred::seen_through(const Viewed &views) const {
  Tensor points = !zero            ? zero
                  : has_one_zero() ? reshape(zero, {})
                                   : views.applied_to(broadcast_to(zero, quantized.shape()));
  return {views.applied_to(quantized), points};
}

Centred Centred::in_bytes(DType bytes) const {
  if (quantized.dtype() == bytes) return *this;
  int64_t shift = lowest_of(bytes) - lowest_of(quantized.dtype());
  Viewed viewed(quantized);
  auto narrowed = match<ops::Astype>(viewed.source);
  auto sum = narrowed ? match<ops::Add>(narrowed->x) : std::nullopt;
  auto wide = sum && single_value(sum->x2) == -shift ? match<ops::Astype>(sum->x1) : std::nullopt;
  Tensor values = viewed.applied_to(
      wide && wide->x.dtype() == bytes ? wide->x : shifted(viewed.source, shift, bytes));
  std::optional<double> point = zero ? single_value(zero) : 0;
  if (!point) return {values, shifted(zero, shift, bytes)};
  return {values,
          constant(graph_of(values), scalar_array(bytes, static_cast<int64_t>(*point) + shift))};
}

Tensor Centred::as(DType dtype) const {
  Tensor wide = astype(quantized, dtype);
  return zero ? wide - astype(zero, dtype) : wide;
}

Tensor shifted(const Tensor &x, int64_t shift, DType dtype) {
  return astype(astype(x, DType::int16) + shift, dtype);
}

} // namespace sartor
