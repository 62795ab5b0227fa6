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
/// A NumPy view of a DLPack array of bfloat16 or of 8-bit floats, which NumPy's own `from_dlpack`
/// refuses. None for anything else.
nb::object from_dlpack(nb::handle value);

} // namespace sartor
