// Which values an integer tensor may hold. TOSA has no 64-bit integers, and these show where 32
// bits do as well.
#pragma once

#include "npu/lower/constants.h"
#include "support/dtype/element.h"

namespace sartor::tosa {

class IntegerRanges {
public:
  /// An int32 or an int64 whose range cannot be derived is taken to be within `bound` of zero,
  /// unless that is 0. With `has_narrow_ports`, int64 inputs and loop arguments fit int32: the
  /// export declares them so, and refuses a variable or a loop that might get a larger value.
  explicit IntegerRanges(Constants &constants, int64_t bound = 0, bool has_narrow_ports = false)
      : constants_(constants), bound_(static_cast<double>(bound)),
        has_narrow_ports_(has_narrow_ports) {}

  ValueRange of(const Tensor &x) { return lookup(x, 0); }
  double magnitude(const Tensor &x) { return std::max(-of(x).lowest, of(x).highest); }
  bool fits_int32(const Tensor &x, int margin = 0) {
    return of(x).lowest >= INT32_MIN + margin && of(x).highest <= INT32_MAX - margin;
  }
  /// Whether `x` may leave int32, and is then held as the nearest int32: a constant, a cast of
  /// floats, or the clamps and views of those.
  bool saturates(const Tensor &x);
  /// Whether an overflow of `x` is harmless: through arithmetic that is exact modulo 2^32, it only
  /// forms indices and values that fit. A partition allows none, since its regions' results keep
  /// their int64 values.
  bool only_wraps(const Tensor &x);
  void take_from(const Tensor &x, const Tensor &same) { known_[id_of(x)] = of(same); }
  /// Narrows the range of a loop's counter in its body, by its first value and the condition.
  void bound_counter(const Node &loop);

private:
  ValueRange lookup(const Tensor &x, int depth);
  std::optional<ValueRange> derive(const Node &node, int depth);
  bool only_wraps(const Tensor &x, int &budget);
  ValueRange of_branches(const Node &branch, const Tensor &result, int depth);

  Constants &constants_;
  double bound_;
  bool has_narrow_ports_;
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
