// NumPy's .npy format, in memory.
#pragma once

#include "support/io/stored_array.h"

namespace sartor {

/// With its preamble. Only the structured types, which have no `DType`, need more.
constexpr int64_t longest_npy_header = 12 + 65535;

struct NpyHeader {
  DType dtype;
  Ints shape;
  bool is_column_major;
  bool is_big_endian;
  /// In bytes: of all before the elements, and of the elements.
  int64_t size, data_size;
};

NpyHeader parse_npy_header(std::string_view bytes);

/// Gives a row-major array in this machine's byte order. It points into `file` where that has one.
Array view_npy(const SharedBytes &file);
/// The same, and always a copy.
Array parse_npy(std::string_view bytes);
std::string format_npy(const Array &array);

} // namespace sartor
