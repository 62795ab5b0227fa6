// Winograd's minimal filtering along one axis: `outputs` results of a 3-tap filter from
// `outputs + 2` multiplies. It evaluates at 0, at pairs of opposite points, and at infinity.
#pragma once

#include "backend/cpu/code.h"

namespace sartor::codegen::cpu {

class WinogradTransforms {
public:
  static constexpr int taps = 3;

  /// `outputs` is 2 or 4. `on_integers`, all factors are whole, 9-bit data and int8 weights stay
  /// within int16, and the results come out times a constant, modulo 2^32.
  explicit WinogradTransforms(int outputs, bool on_integers = false);

  int outputs() const { return points() - taps + 1; }
  int points() const { return static_cast<int>(pairs_.size()) * 2 + 2; }

  Values of_data(const Values &data) const;
  Values of_products(const Values &products) const;
  Value of_weights(const Values &weights, int point) const;
  /// What each tap's weight counts for at one point.
  std::array<double, taps> weight_factors(int point) const;

  /// For integers: the result of both axes without that constant, exact but for its top
  /// `lost_bits`.
  Value unscaled(const Value &result) const;
  int lost_bits() const { return outputs() == 2 ? 2 : 6; }

private:
  bool on_integers_;
  /// The positive point of each pair.
  std::vector<double> pairs_;
};

} // namespace sartor::codegen::cpu
