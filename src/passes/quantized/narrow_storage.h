// Finds how few bits hold a constant's elements without loss. These functions read the elements,
// and give lazy arrays.
#pragma once

#include "support/dtype/lazy_array.h"

#include <optional>

namespace sartor {

/// Converts to float16 if that is lossless, and otherwise to float32.
Array shortest(const Array &values);

/// The `value_bits` of a `dequantize_load`: 5 or 6 if all of the uint8 `values` fit that many bits,
/// 3 likewise for uint4, and otherwise 0. Each bit of a `block` of values must fill whole 32-bit
/// words, or each pair of bits for 6.
int64_t narrow_value_bits(const Array &values, int64_t block);

/// int8 values as uint4 indices into 16 int8 levels.
struct IndexedLevels {
  /// Empty unless the values have 16 levels at most, and are computed from less than a byte each.
  static std::optional<IndexedLevels> of(const Array &values);

  Array indices, levels;
};

} // namespace sartor
