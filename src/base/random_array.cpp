#include "base/random_array.h"

#include "base/element.h"

namespace sartor {

Array random_array(DType dtype, const Ints &shape, std::mt19937_64 &generator) {
  Array array = Array::empty(dtype, shape);
  std::normal_distribution<double> normal;
  Array parts =
      is_complex(dtype) ? Array::view(DType::float32, {2 * array.size()}, array.bytes()) : array;
  for (int64_t i = 0; i < parts.size(); ++i) {
    double value =
        is_float(parts.dtype()) ? normal(generator) : static_cast<double>(generator() % 2);
    set_element(parts, i, dtype == DType::float8_e8m0fnu ? std::abs(value) : value);
  }
  return array;
}

void choose_sizes(const Shape &shape, const Ints &usual, Bindings &bindings) {
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (const Dim &size = shape[axis]; !size.is_constant())
      bindings.try_emplace(size.symbol(), axis < usual.size() ? usual[axis] : 1);
}

} // namespace sartor
