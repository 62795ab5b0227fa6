// Arrays between NumPy and Sartor, without copies.
#pragma once

#include "sartor/array.h"

#include <nanobind/nanobind.h>

namespace sartor {

namespace nb = nanobind;

/// Borrows the elements of a dense NumPy array in this machine's byte order.
Array to_array(nb::handle value);
/// The result shares the elements, and keeps them alive.
nb::object to_numpy(const Array &array);

} // namespace sartor
