#include "base/npy.h"

#include "base/element.h"
#include "base/integer.h"
#include "base/shape.h"

#include <charconv>

namespace sartor {
namespace {

constexpr std::string_view magic = "\x93NUMPY";

std::string type_code(DType dtype) {
  const char *kind = is_float(dtype)            ? "f"
                     : is_signed_integer(dtype) ? "i"
                     : is_integer(dtype)        ? "u"
                                                : "b";
  return message(kind, dtype_size(dtype));
}

/// The text after `key` in the header, which is a Python dict.
std::string_view field(std::string_view header, std::string_view key) {
  size_t start = header.find_first_not_of(" :", header.find(':', header.find(key)));
  if (start == std::string_view::npos)
    fail("expected ", key, " in the .npy header, got ", quote(header.substr(0, 200)));
  return header.substr(start);
}

DType parse_type(std::string_view descr) {
  std::string_view code = descr.substr(std::min<size_t>(2, descr.size()));
  code = code.substr(0, code.find_first_of("'\""));
  for (DType dtype : all_dtypes())
    if (type_code(dtype) == code) return dtype;
  fail("the element type must be one of ", join(all_dtypes()), ", got NumPy's ", quote(code));
}

Ints parse_sizes(std::string_view text) {
  text = text.substr(0, text.find(')'));
  Ints shape;
  for (size_t at = 0; (at = text.find_first_not_of("(, L", at)) != std::string_view::npos;) {
    auto [end, error] = std::from_chars(text.begin() + at, text.end(), shape.emplace_back());
    if (error != std::errc()) fail("expected a shape in the .npy header, got ", quote(text));
    at = end - text.begin();
  }
  return shape;
}

Array from_column_major(const Array &stored) {
  Ints reversed(stored.shape().rbegin(), stored.shape().rend());
  Ints strides = row_major_strides(reversed);
  std::ranges::reverse(strides);
  Array array = Array::empty(stored.dtype(), stored.shape());
  int64_t size = dtype_size(array.dtype());
  std::byte *next = array.bytes();
  for_each_index(array.shape(), [&](const Ints &index) {
    next = std::copy_n(stored.bytes() + dot(index, strides) * size, size, next);
  });
  return array;
}

} // namespace

Array parse_npy(std::string_view bytes) {
  constexpr size_t longest_preamble = 12;
  if (!bytes.starts_with(magic) || bytes.size() < longest_preamble)
    fail("expected a .npy file, got ", bytes.size(), " bytes without its header");
  size_t length_bytes = bytes[magic.size()] == 1 ? 2 : 4;
  uint32_t header_size = 0;
  std::memcpy(&header_size, bytes.data() + magic.size() + 2, length_bytes);
  bytes.remove_prefix(magic.size() + 2 + length_bytes);
  if (header_size > bytes.size())
    fail("expected a .npy header of ", header_size, " bytes, got ", bytes.size());
  std::string_view header = bytes.substr(0, header_size);
  bytes.remove_prefix(header_size);

  std::string_view descr = field(header, "descr");
  Array stored = Array::view(parse_type(descr), parse_sizes(field(header, "shape")), bytes.data());
  int64_t size = dtype_size(stored.dtype());
  if (std::ssize(bytes) < checked_multiply(stored.size(), size))
    fail("expected ", stored.byte_size(), " bytes for ", type_of(stored), ", got ", bytes.size());
  bool column_major = field(header, "fortran_order").starts_with("True");
  Array array = column_major ? from_column_major(stored) : stored.copy();
  if (descr[1] == '>')
    for (int64_t i = 0; i < array.size(); ++i)
      std::reverse(array.bytes() + i * size, array.bytes() + (i + 1) * size);
  return array;
}

std::string format_npy(const Array &array) {
  std::string header = message("{'descr': '", dtype_size(array.dtype()) == 1 ? "|" : "<",
                               type_code(array.dtype()), "', 'fortran_order': False, 'shape': (",
                               join(array.shape()), array.rank() == 1 ? ",), }" : "), }");
  // The preamble takes 10 bytes and the newline one; the data starts at a multiple of 64.
  header.resize(round_up(header.size() + 11, 64) - 11, ' ');
  header += '\n';
  std::string bytes(magic);
  bytes += {1, 0, static_cast<char>(header.size() % 256), static_cast<char>(header.size() / 256)};
  bytes += header;
  return bytes.append(reinterpret_cast<const char *>(array.bytes()), array.byte_size());
}

} // namespace sartor
