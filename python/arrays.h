// Arrays between NumPy and Sartor, without copies.
#pragma once

#include "sartor/array.h"

#include <nanobind/nanobind.h>

namespace sartor {

namespace nb = nanobind;

/// Takes what `numpy.dtype` does, and "int48".
DType to_dtype(nb::handle value);
/// Borrows the elements of a dense NumPy array in this machine's byte order.
Array to_array(nb::handle value);
/// The result shares the elements, and keeps them alive. It shows an int48 as an int64.
nb::object to_numpy(const Array &array);

} // namespace sartor
