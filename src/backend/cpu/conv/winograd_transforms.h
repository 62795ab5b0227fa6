// Winograd's minimal filtering along one axis: `outputs` results of a 3-tap filter from
// `outputs + 2` multiplies. It evaluates at 0, at pairs of opposite points, and at infinity.
#pragma once

#include "backend/cpu/code.h"

namespace sartor::codegen::cpu {

class WinogradTransforms {
public:
  static constexpr int taps = 3;

  /// `outputs` is 2 or 4. With `on_integers`, all coefficients are integers, 9-bit data and int8
  /// weights stay within int16, and the results are scaled by a constant, modulo 2^32.
  explicit WinogradTransforms(int outputs, bool on_integers = false);

  int outputs() const { return points() - taps + 1; }
  int points() const { return static_cast<int>(pairs_.size()) * 2 + 2; }

  /// The input transform (B^T): `points()` input pixels to as many points.
  Values of_data(const Values &data) const;
  /// The output transform (A^T): `points()` products to `outputs()` results.
  Values of_products(const Values &products) const;
  /// The weight transform (G): the three taps to one point.
  Value of_weights(const Values &weights, int point) const;
  /// One row of G: the coefficient of each tap at `point`.
  std::array<double, taps> weight_factors(int point) const;

  /// Removes the constant scale from an integer result of the 2-D transform. The value is exact if
  /// it fits in 32 - `lost_bits()` bits. A float result is returned unchanged.
  Value unscaled(const Value &result) const;
  int lost_bits() const { return outputs() == 2 ? 2 : 6; }

private:
  bool on_integers_;
  /// The positive point of each pair.
  std::vector<double> pairs_;
};

} // namespace sartor::codegen::cpu
