// Casts for rules that expand an op into several. Computing in float32 avoids rounding a 16-bit
// float after every step.
#pragma once

#include "graph/rules.h"

namespace sartor::onnx {

inline Tensor converted(const Tensor &x, DType dtype) {
  return x.dtype() == dtype ? x : astype(x, dtype);
}

/// Casts a float of fewer than 32 bits to float32, and leaves other types alone.
inline Tensor in_working_type(const Tensor &x) {
  return is_float(x.dtype()) && dtype_size(x.dtype()) < 4 ? astype(x, DType::float32) : x;
}

} // namespace sartor::onnx
