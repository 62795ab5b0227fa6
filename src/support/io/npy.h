// NumPy's .npy format, in memory.
#pragma once

#include "support/io/stored_array.h"

namespace sartor {

/// Including the preamble. Only structured types, which have no `DType`, need a longer header.
constexpr int64_t longest_npy_header = 12 + 65535;

struct NpyHeader {
  DType dtype;
  Ints shape;
  bool is_column_major;
  bool is_big_endian;
  /// The sizes in bytes of the whole header, and of the elements.
  int64_t size, data_size;
};

/// `bytes` is the start of the file, and need not hold the elements. Throws on a malformed header.
NpyHeader parse_npy_header(std::string_view bytes);

/// Returns a row-major array in this machine's byte order. It points into `file` if the file
/// already has that layout.
Array view_npy(const SharedBytes &file);
/// Like `view_npy`, but always copies.
Array parse_npy(std::string_view bytes);
/// The bytes of a whole file. Throws on a type that the format cannot name, such as bfloat16.
std::string format_npy(const Array &array);

} // namespace sartor
