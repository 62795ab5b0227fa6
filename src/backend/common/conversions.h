// Conversions to and from non-native types, such as float16, bfloat16, float8 and int4. Kernels do
// no arithmetic in these types, and hold their bit patterns as integers.
#pragma once

#include "backend/common/code.h"

namespace sartor::codegen {

/// Converts a non-native value exactly to its `computed_type`.
Value decode(const Value &x);
/// Converts a native value to the non-native `dtype`, as the graph op `astype` does.
Value encode(const Value &x, DType dtype);

} // namespace sartor::codegen
