// NumPy's .npy format, in memory.
#pragma once

#include "sartor/array.h"

namespace sartor {

/// Gives a row-major copy in this machine's byte order, however the file was laid out.
Array parse_npy(std::string_view bytes);
std::string format_npy(const Array &array);

} // namespace sartor
