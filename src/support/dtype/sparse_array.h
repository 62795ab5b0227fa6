// Arrays whose pages of zeros take no memory; see support/platform/zero_pages.h.
#pragma once

#include "sartor/array.h"
#include "support/platform/zero_pages.h"

namespace sartor {

inline std::span<const std::byte> byte_span(const Array &array) {
  return {array.bytes(), static_cast<size_t>(array.byte_size())};
}

/// Zeros that must not be written, such as a variable's initial value. They take no memory or time.
Array read_only_zeros(DType dtype, std::vector<int64_t> shape);
/// Like `Array::copy`, but a copy of a large array that is mostly zeros is sparse.
Array compact_copy(const Array &array);

} // namespace sartor
