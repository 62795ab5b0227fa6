#include "backend/cpu/conv/winograd_transforms.h"

#include <numbers>

namespace sartor::codegen::cpu {
namespace {

// In integer F(4, 3), this factor of the last point moves from the weight transform to the output
// transform, because it would take the weights beyond int16.
constexpr int deferred_factor = 4;

/// The coefficients of a polynomial in x^2, from the constant term up.
using EvenPolynomial = std::vector<double>;

/// The product of x^2 - p^2 over all p in `pairs` except `skipped`.
EvenPolynomial vanishing_at(const std::vector<double> &pairs, double skipped = 0) {
  EvenPolynomial product{1};
  for (double point : pairs) {
    if (point == skipped) continue;
    product.insert(product.begin(), 0);
    for (size_t i = 0; i + 1 < product.size(); ++i) product[i] -= point * point * product[i + 1];
  }
  return product;
}

Value add_scaled(const Value &total, const Value &x, double factor) {
  auto rounded = static_cast<float>(factor);
  if (is_integer(x.dtype)) {
    Value term = x * std::lround(std::abs(factor));
    return !total ? (factor < 0 ? 0 - term : term) : factor < 0 ? total - term : total + term;
  }
  if (!total) return rounded == 1 ? x : x * factor;
  return rounded == 1 ? total + x : rounded == -1 ? total - x : fma(x, factor, total);
}

/// The dot product of the coefficients with every second element of `data`, starting at `first`.
Value applied(const EvenPolynomial &polynomial, const Values &data, size_t first) {
  Value total;
  for (size_t i = polynomial.size(); i-- > 0;)
    total = add_scaled(total, data[first + 2 * i], polynomial[i]);
  return total;
}

} // namespace

// The reciprocal points sqrt(2) and 1 / sqrt(2) lose less precision than the usual 1 and 2.
WinogradTransforms::WinogradTransforms(int outputs, bool on_integers)
    : on_integers_(on_integers),
      pairs_(outputs == 2  ? std::vector{1.0}
             : on_integers ? std::vector{1.0, 2.0}
                           : std::vector{std::numbers::sqrt2, 1 / std::numbers::sqrt2}) {}

Values WinogradTransforms::of_data(const Values &data) const {
  Values values{applied(vanishing_at(pairs_), data, 0)};
  for (double point : pairs_) {
    Value odd = applied(vanishing_at(pairs_, point), data, 1);
    Value even = applied(vanishing_at(pairs_, point), data, 2);
    values.push_back(add_scaled(even, odd, point));
    values.push_back(add_scaled(even, odd, -point));
  }
  values.push_back(applied(vanishing_at(pairs_), data, 1));
  return values;
}

Values WinogradTransforms::of_products(const Values &products) const {
  Values results(outputs());
  results.front() = products.front();
  results.back() =
      on_integers_ && outputs() == 4 ? products.back() * deferred_factor : products.back();
  for (size_t i = 0; i < pairs_.size(); ++i) {
    const Value *pair = &products[2 * i + 1];
    std::array parts{pair[0] + pair[1], pair[0] - pair[1]};
    for (int power = 0; power < outputs(); ++power)
      results[power] = add_scaled(results[power], parts[power % 2], std::pow(pairs_[i], power));
  }
  return results;
}

Value WinogradTransforms::of_weights(const Values &weights, int point) const {
  Value total;
  for (size_t tap = 0; double factor : weight_factors(point)) {
    if (factor != 0) total = add_scaled(total, weights[tap], factor);
    ++tap;
  }
  return total;
}

std::array<double, WinogradTransforms::taps> WinogradTransforms::weight_factors(int point) const {
  double scale = !on_integers_ ? 1 : outputs() == 2 ? 2 : 24;
  if (point == points() - 1)
    return {0, 0, on_integers_ && outputs() == 4 ? scale / deferred_factor : scale};
  std::vector<double> finite{0};
  for (double pair : pairs_) finite.insert(finite.end(), {pair, -pair});
  double x = finite[point];
  for (double other : finite) scale /= other == x ? 1 : x - other;
  return {scale, scale * x, scale * x * x};
}

Value WinogradTransforms::unscaled(const Value &result) const {
  // The constant is 2 * 2, or 24 * 24 = 9 * 64.
  constexpr int64_t inverse_of_nine = 0x38e38e39;
  return !on_integers_ ? result
                       : (outputs() == 2 ? result : result * inverse_of_nine) >> lost_bits();
}

} // namespace sartor::codegen::cpu
