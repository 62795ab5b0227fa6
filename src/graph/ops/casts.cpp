#include "graph/gradients.h"

#include "support/dtype/element.h"

namespace sartor::ops {

TensorType BitCast::infer() const {
  if (dtype_bits(dtype) != dtype_bits(x.dtype()))
    fail("dtype must have the ", dtype_bits(x.dtype()), " bits of ", x.dtype(), ", got ", dtype,
         " with ", dtype_bits(dtype));
  return {dtype, x.shape()};
}

TensorType SaturateCast::infer() const {
  for (DType side : {x.dtype(), dtype})
    if (!is_float(side) && !is_integer(side))
      fail("x and dtype must be integers or floats, got ", side);
  return {dtype, x.shape()};
}

Tensor SaturateCast::decompose() const {
  if (is_float(x.dtype()) && is_integer(dtype)) return astype(x, dtype);
  auto [lowest, highest] = value_range(dtype);
  // No integer is as small as the lowest float8_e8m0fnu, and float32 is not as large as float64.
  bool needs_float64 =
      dtype == DType::float64 ? is_float(x.dtype()) : lowest > 0 && is_integer(x.dtype());
  Tensor limited = astype(x, needs_float64 ? DType::float64 : computed_type(x.dtype()));
  ValueRange held = value_range(limited.dtype());
  // Convert the limit through `dtype`, since a double cannot hold the highest int64 exactly.
  auto limit = [&](double value) { return converted(scalar_array(dtype, value), limited.dtype()); };
  if (is_float(x.dtype()) || lowest > held.lowest) limited = maximum(limited, limit(lowest));
  if (is_float(x.dtype()) || highest < held.highest) limited = minimum(limited, limit(highest));
  return astype(limited, dtype);
}

BitCast::Gradients BitCast::gradient(const Tensor &, const Tensor &dy) const {
  return {dtype == x.dtype() ? dy : Tensor()};
}

} // namespace sartor::ops
