// Which values an integer tensor may hold. TOSA has no 64-bit integers, and these show where 32
// bits do as well.
#pragma once

#include "base/element.h"
#include "export/tosa/constants.h"

namespace sartor::tosa {

class IntegerRanges {
public:
  /// An int32 or an int64 of which nothing is known is taken to be within `unknown` of zero.
  IntegerRanges(Constants &constants, double unknown = std::numeric_limits<double>::infinity())
      : constants_(constants), unknown_(unknown) {}

  ValueRange of(const Tensor &x) { return lookup(x, 0); }
  double magnitude(const Tensor &x) { return std::max(-of(x).lowest, of(x).highest); }
  void take_from(const Tensor &x, const Tensor &same) { known_[id_of(x)] = of(same); }

private:
  ValueRange lookup(const Tensor &x, int depth);
  std::optional<ValueRange> derive(const Node &node, int depth);

  Constants &constants_;
  double unknown_;
  std::unordered_map<const void *, ValueRange> known_;
};

/// Whether the op gives only elements of its data operands, which are those of its result's type
/// that are no indices.
bool picks_elements(const Node &node);

/// Builds the op again on what `replace` gives for its data operands, or with `all`, for every one.
/// No tensor where that gives none.
Tensor with_operands(const Node &node, const std::function<Tensor(const Tensor &)> &replace,
                     bool all = false);

} // namespace sartor::tosa
