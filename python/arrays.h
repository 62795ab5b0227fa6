// Zero-copy conversion between NumPy arrays and Sartor arrays. The caller must hold the GIL.
#pragma once

#include "sartor/array.h"

#include <nanobind/nanobind.h>
#include <optional>

namespace sartor {

namespace nb = nanobind;

/// Accepts anything that `numpy.dtype` accepts, and the string "int48".
DType to_dtype(nb::handle value);
/// Borrows from a value that needs no conversion: a dense, aligned array of one of NumPy's own
/// types, in this machine's byte order. Empty for anything else.
std::optional<Array> plain_array(nb::handle value);
/// Borrows the elements of a NumPy array, which must outlive the result. It must be C-contiguous
/// and in this machine's byte order, since nothing is copied.
Array to_array(nb::handle value);
/// Borrows from a list of (name, value) pairs. A value is an array, a list of arrays or None.
NamedValues to_values(const nb::list &pairs);
/// Like `to_values`, but throws on a list or None. `what` is the word for one array in that error,
/// such as "constant".
NamedArrays to_arrays(const nb::list &pairs, std::string_view what);
/// The result shares the array's elements and keeps them alive. NumPy sees int48 as int64.
nb::object to_numpy(Array array);
/// A NumPy view of a DLPack array of bfloat16 or of 8-bit floats, which NumPy's own `from_dlpack`
/// refuses. None for anything else.
nb::object from_dlpack(nb::handle value);

} // namespace sartor
