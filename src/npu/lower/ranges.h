// Value-range analysis of integer tensors. TOSA has no int64, and the ranges show where int32 gives
// the same results.
#pragma once

#include "npu/lower/constants.h"
#include "support/dtype/element.h"

namespace sartor::tosa {

class IntegerRanges {
public:
  /// An int32 or int64 whose range cannot be derived is assumed to lie in [-bound, bound], unless
  /// `bound` is 0. With `has_narrow_ports`, int64 inputs and loop arguments are assumed to fit
  /// int32: the export declares them as int32, and rejects a variable or loop that might exceed it.
  explicit IntegerRanges(Constants &constants, int64_t bound = 0, bool has_narrow_ports = false)
      : constants_(constants), bound_(static_cast<double>(bound)),
        has_narrow_ports_(has_narrow_ports) {}

  /// Inclusive bounds on the elements: the whole range of the type if nothing tighter is known.
  /// Results are cached, so no node may be erased from the graph meanwhile.
  ValueRange of(const Tensor &x) { return lookup(x, 0); }
  double magnitude(const Tensor &x) { return std::max(-of(x).lowest, of(x).highest); }
  bool fits_int32(const Tensor &x, int margin = 0) {
    return of(x).lowest >= INT32_MIN + margin && of(x).highest <= INT32_MAX - margin;
  }
  /// Whether `x` may exceed int32 and is then held saturated to int32. That applies to constants,
  /// casts from floats, and clamps and views of either.
  bool saturates(const Tensor &x);
  /// Whether an int32 overflow of `x` is harmless: `x` feeds only indices and values that fit
  /// int32, through arithmetic that is exact modulo 2^32. Always false for a partition, whose
  /// regions must return the true int64 values.
  bool only_wraps(const Tensor &x);
  /// Gives `x` the range of `same`, which has the same values.
  void take_from(const Tensor &x, const Tensor &same) { known_[id_of(x)] = of(same); }
  /// Narrows the range of a loop's counter inside the body, from its initial value and the loop
  /// condition.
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

/// Whether each element of the result is an element of a data operand (see `OperandDef::is_data`),
/// as opposed to an index or a condition.
bool picks_elements(const Node &node);

/// Rebuilds the op with `replace` applied to its data operands, or with `all`, to every operand.
/// Returns an empty handle if `replace` does.
Tensor with_operands(const Node &node, const std::function<Tensor(const Tensor &)> &replace,
                     bool all = false);

} // namespace sartor::tosa
