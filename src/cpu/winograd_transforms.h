// Winograd's minimal filtering along one axis: `outputs` results of a 3-tap filter from
// `outputs + 2` multiplies. It evaluates at 0, at pairs of opposite points, and at infinity.
#pragma once

#include "cpu/code.h"

namespace sartor::cpu {

class WinogradTransforms {
public:
  static constexpr int taps = 3;

  /// `outputs` is 2 or 4.
  explicit WinogradTransforms(int outputs);

  int outputs() const { return points() - taps + 1; }
  int points() const { return static_cast<int>(pairs_.size()) * 2 + 2; }

  Values of_data(const Values &data) const;
  Values of_products(const Values &products) const;
  Value of_weights(const Values &weights, int point) const;
  /// What each tap's weight counts for at one point.
  std::array<double, taps> weight_factors(int point) const;

private:
  /// The positive point of each pair.
  std::vector<double> pairs_;
};

} // namespace sartor::cpu
