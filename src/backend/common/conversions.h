// To and from the types that are not native. A register holds their codes, as integers.
#pragma once

#include "backend/common/code.h"

namespace sartor::codegen {

/// The same value in a native type.
Value decode(const Value &x);
/// From a native type, with the meaning of `astype`.
Value encode(const Value &x, DType dtype);

} // namespace sartor::codegen
