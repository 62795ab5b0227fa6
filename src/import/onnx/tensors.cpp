#include "import/onnx/tensors.h"

#include "base/element.h"
#include "base/integer.h"

#include <charconv>

namespace sartor::onnx {
namespace {

namespace fs = std::filesystem;

int64_t entry_number(const TensorProto &tensor, const std::string &key, int64_t fallback) {
  auto entry = tensor.external_data.find(key);
  if (entry == tensor.external_data.end()) return fallback;
  std::string_view text = entry->second;
  int64_t number = 0;
  auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end() || number < 0)
    fail("the external data's ", key, " must be a number from 0, got ", quote(text));
  return number;
}

bool is_within(const fs::path &path, const fs::path &folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

void expect_count(const TensorProto &tensor, DType dtype, int64_t needed, size_t actual,
                  std::string_view unit) {
  if (static_cast<int64_t>(actual) != needed)
    fail("expected ", needed, " ", unit, " for ", dtype, tensor.dims, ", got ", actual);
}

int64_t packed_size(const Ints &shape, DType dtype) {
  int64_t count = element_count(shape);
  int bits = dtype_bits(dtype);
  return checked_add(checked_multiply(count / 8, bits), ceil_divide(count % 8 * bits, 8));
}

/// Gives each element a byte, from a stream that starts at the lowest bit.
Array unpacked(std::string_view stream, DType dtype, const Ints &shape) {
  Array array = Array::empty(dtype, shape);
  int bits = dtype_bits(dtype);
  const char *next = stream.data();
  unsigned pending = 0;
  int pending_bits = 0;
  for (std::byte &element : std::span(array.bytes(), array.size())) {
    if (pending_bits < bits) {
      pending |= static_cast<unsigned>(static_cast<uint8_t>(*next++)) << pending_bits;
      pending_bits += 8;
    }
    element = static_cast<std::byte>(pending & ((1U << bits) - 1));
    pending >>= bits;
    pending_bits -= bits;
  }
  return array;
}

Array from_reals(const TensorProto &tensor, DType dtype) {
  int64_t count = checked_multiply(element_count(tensor.dims), is_complex(dtype) ? 2 : 1);
  expect_count(tensor, dtype, count, tensor.reals.size(), "elements");
  Array array = Array::empty(dtype, tensor.dims);
  Array parts = Array::view(is_complex(dtype) ? DType::float32 : dtype, {count}, array.bytes());
  for (int64_t i = 0; i < count; ++i) set_element(parts, i, tensor.reals[i]);
  return array;
}

/// An entry holds the bits of one element, or a byte of packed ones where they fill it evenly.
Array from_integers(const TensorProto &tensor, DType dtype) {
  const Ints &entries = tensor.integers;
  if (dtype_bits(dtype) <= 4) {
    expect_count(tensor, dtype, packed_size(tensor.dims, dtype), entries.size(), "packed bytes");
    return unpacked(std::string(entries.begin(), entries.end()), dtype, tensor.dims);
  }
  expect_count(tensor, dtype, element_count(tensor.dims), entries.size(), "elements");
  Array array = Array::empty(dtype, tensor.dims);
  Array codes = is_native(dtype) ? array : reinterpreted(array, code_type(dtype));
  for (int64_t i = 0; i < array.size(); ++i) set_element(codes, i, entries[i]);
  return array;
}

} // namespace

DType element_type(int64_t data_type) {
  std::vector<DType> dtypes(all_dtypes().begin(), all_dtypes().end());
  std::erase(dtypes, DType::int48);
  for (DType dtype : dtypes)
    if (static_cast<int64_t>(dtype) == data_type) return dtype;
  static const std::map<int64_t, std::string> names = {{8, "string"}, {15, "complex128"}};
  fail("the element type must be one of ", join(dtypes), ", got ",
       names.contains(data_type) ? names.at(data_type) : message("ONNX's type ", data_type));
}

Array TensorReader::read(const TensorProto &tensor) {
  DType dtype = element_type(tensor.data_type);
  if (!tensor.is_external && !tensor.raw_data)
    return is_complex(dtype) || (is_float(dtype) && is_native(dtype))
               ? from_reals(tensor, dtype)
               : from_integers(tensor, dtype);
  int64_t needed = packed_size(tensor.dims, dtype);
  SharedBytes bytes = tensor.is_external ? external_bytes(tensor, needed)
                                         : SharedBytes{tensor.raw_data.value_or(""), model_.owner};
  expect_count(tensor, dtype, needed, bytes.view.size(), "bytes");
  if (dtype_bits(dtype) < 8) return unpacked(bytes.view, dtype, tensor.dims);
  return Array::view(dtype, tensor.dims, bytes.view.data(), bytes.owner);
}

SharedBytes TensorReader::external_bytes(const TensorProto &tensor, int64_t needed) {
  auto entry = tensor.external_data.find("location");
  if (entry == tensor.external_data.end()) fail("expected the external data's location, got none");
  const std::string &location = entry->second;
  return in_context(message("external data ", quote(location)), [&] {
    if (!files_.contains(location)) files_[location] = map_file(resolve(location));
    const SharedBytes &file = files_.at(location);
    int64_t offset = entry_number(tensor, "offset", 0);
    int64_t length = entry_number(tensor, "length", needed);
    if (checked_add(offset, length) > std::ssize(file.view))
      fail("expected a file of at least ", offset + length, " bytes, got ", file.view.size());
    return SharedBytes{file.view.substr(offset, length), file.owner};
  });
}

fs::path TensorReader::resolve(const std::string &location) const {
  if (path_.empty()) fail("expected the model as a path, to find this file beside it, got bytes");
  std::error_code error;
  fs::path folder = fs::canonical(fs::absolute(path_).parent_path(), error);
  // In a download cache, both files are links into one folder of blobs.
  fs::path linked_folder = fs::canonical(path_, error).parent_path();
  fs::path file = fs::weakly_canonical(folder / location, error);
  if (error) fail("expected a readable file, got: ", error.message());
  if (location.find('\0') != std::string::npos ||
      !is_within((folder / location).lexically_normal(), folder) ||
      (!is_within(file, folder) && !is_within(file, linked_folder)))
    fail("expected a file inside the model's folder, got one outside");
  return file;
}

} // namespace sartor::onnx
