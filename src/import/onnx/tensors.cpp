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

template <typename T>
Array from_list(DType dtype, const Ints &shape, const std::vector<T> &values) {
  if (std::ssize(values) != element_count(shape))
    fail("expected ", element_count(shape), " elements for ", dtype, shape, ", got ",
         values.size());
  Array array = Array::empty(dtype, shape);
  for (int64_t i = 0; i < array.size(); ++i) set_element(array, i, values[i]);
  return array;
}

} // namespace

DType element_type(int64_t data_type) {
  for (DType dtype : all_dtypes())
    if (static_cast<int64_t>(dtype) == data_type) return dtype;
  static const std::map<int64_t, std::string> names = {
      {8, "string"}, {10, "float16"}, {14, "complex64"}, {15, "complex128"}, {16, "bfloat16"}};
  fail("the element type must be one of ", join(all_dtypes()), ", got ",
       names.contains(data_type) ? names.at(data_type) : message("ONNX's type ", data_type));
}

Array TensorReader::read(const TensorProto &tensor) {
  DType dtype = element_type(tensor.data_type);
  if (!tensor.is_external && !tensor.raw_data)
    return is_float(dtype) ? from_list(dtype, tensor.dims, tensor.reals)
                           : from_list(dtype, tensor.dims, tensor.integers);
  int64_t needed = checked_multiply(element_count(tensor.dims), dtype_size(dtype));
  SharedBytes bytes = tensor.is_external ? external_bytes(tensor, needed)
                                         : SharedBytes{tensor.raw_data.value_or(""), model_.owner};
  if (std::ssize(bytes.view) != needed)
    fail("expected ", needed, " bytes for ", dtype, tensor.dims, ", got ", bytes.view.size());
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
