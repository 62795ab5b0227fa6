#include "support/io/npy.h"

#include "support/dtype/element.h"
#include "support/integer.h"
#include "support/io/file_kind.h"
#include "support/shape/shape.h"

#include <charconv>

namespace sartor {
namespace {

constexpr std::string_view magic = "\x93NUMPY";

/// Empty for a type that the format cannot name.
std::string type_code(DType dtype) {
  if (dtype == DType::bfloat16 || (is_storage(dtype) && dtype != DType::int48)) return "";
  const char *kind = is_complex(dtype)          ? "c"
                     : is_float(dtype)          ? "f"
                     : is_signed_integer(dtype) ? "i"
                     : is_integer(dtype)        ? "u"
                                                : "b";
  return message(kind, dtype_size(dtype));
}

[[noreturn]] void refuse_type(const std::string &name) {
  std::vector<DType> named;
  for (DType dtype : all_dtypes())
    if (!type_code(dtype).empty() && !is_storage(dtype)) named.push_back(dtype);
  fail("the element type of a .npy file must be one of ", join(named), ", got ", name);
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
    if (!code.empty() && type_code(dtype) == code) return dtype;
  refuse_type(code == "c16"                                    ? "complex128"
              : code.starts_with("U") || code.starts_with("S") ? "strings"
                                                               : "NumPy's " + quote(code));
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

bool parse_order(std::string_view text) {
  if (!text.starts_with("True") && !text.starts_with("False"))
    fail("fortran_order must be True or False, got ", quote(text.substr(0, 20)));
  return text.starts_with("True");
}

} // namespace

NpyHeader parse_npy_header(std::string_view bytes) {
  constexpr int64_t longest_preamble = 12;
  if (file_kind(bytes) != FileKind::npy) fail("expected a .npy file, got ", describe_file(bytes));
  if (bytes.size() < longest_preamble)
    fail("expected a .npy file, got ", bytes.size(), " bytes without its header");
  int version = static_cast<uint8_t>(bytes[magic.size()]);
  if (version < 1 || version > 3) fail("the .npy version must be from 1 to 3, got ", version);
  size_t length_bytes = version == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, bytes.data() + magic.size() + 2, length_bytes);
  size_t preamble = magic.size() + 2 + length_bytes;
  if (length > longest_npy_header - longest_preamble)
    fail("a .npy header may have ", longest_npy_header - longest_preamble, " bytes at most, got ",
         length);
  if (length > bytes.size() - preamble)
    fail("expected a .npy header of ", length, " bytes, got ", bytes.size() - preamble);

  std::string_view text = bytes.substr(preamble, length);
  std::string_view descr = field(text, "descr");
  NpyHeader header{.dtype = parse_type(descr),
                   .shape = parse_sizes(field(text, "shape")),
                   .is_column_major = parse_order(field(text, "fortran_order")),
                   .is_big_endian = descr[1] == '>',
                   .size = static_cast<int64_t>(preamble + length),
                   .data_size = 0};
  header.data_size = stored_size(header.dtype, header.shape);
  return header;
}

Array view_npy(const SharedBytes &file) {
  NpyHeader header = parse_npy_header(file.view);
  Array array = stored_array(header.dtype, header.shape,
                             {file.view.substr(header.size, header.data_size), file.owner});
  if (header.is_column_major) array = from_column_major(array);
  if (!header.is_big_endian) return array;
  array = array.copy();
  int64_t size = dtype_size(array.dtype()) / (is_complex(array.dtype()) ? 2 : 1);
  for (int64_t start = 0; start < array.byte_size(); start += size)
    std::reverse(array.bytes() + start, array.bytes() + start + size);
  return array;
}

Array parse_npy(std::string_view bytes) { return view_npy({bytes, nullptr}).copy(); }

std::string format_npy(const Array &array) {
  if (type_code(array.dtype()).empty()) refuse_type(to_text(array.dtype()));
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
