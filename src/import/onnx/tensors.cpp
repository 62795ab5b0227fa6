#include "import/onnx/tensors.h"

#include "support/dtype/bit_stream.h"
#include "support/dtype/element.h"
#include "support/integer.h"
#include "support/io/file_kind.h"
#include "support/io/model_reads.h"

#include <charconv>
#include <functional>

namespace sartor::onnx {
namespace {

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

void expect_count(const TensorProto &tensor, DType dtype, int64_t needed, size_t actual,
                  std::string_view unit) {
  if (static_cast<int64_t>(actual) != needed)
    fail("expected ", needed, " ", unit, " for ", dtype, tensor.dims, ", got ", actual);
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
    expect_count(tensor, dtype, packed_size(tensor.dims, dtype_bits(dtype)), entries.size(),
                 "packed bytes");
    return unpacked(copy_bytes(std::string(entries.begin(), entries.end())), dtype_bits(dtype),
                    dtype, tensor.dims);
  }
  expect_count(tensor, dtype, element_count(tensor.dims), entries.size(), "elements");
  Array array = Array::empty(dtype, tensor.dims);
  Array codes = is_native(dtype) ? array : reinterpreted(array, code_type(dtype));
  for (int64_t i = 0; i < array.size(); ++i) set_element(codes, i, entries[i]);
  return array;
}

/// Visits each stored tensor, those of subgraphs included.
struct TensorVisitor {
  std::function<void(const TensorProto &)> visit;

  void operator()(const SparseTensorProto &sparse) const {
    visit(sparse.values);
    visit(sparse.indices);
  }
  void operator()(const AttributeProto &attribute) const {
    if (attribute.tensor) visit(*attribute.tensor);
    if (attribute.sparse_tensor) (*this)(*attribute.sparse_tensor);
    for (const GraphProto &graph : attribute.graphs) (*this)(graph);
  }
  void operator()(const NodeProto &node) const {
    for (const AttributeProto &attribute : node.attributes) (*this)(attribute);
  }
  void operator()(const GraphProto &graph) const {
    for (const TensorProto &tensor : graph.initializers) visit(tensor);
    for (const SparseTensorProto &sparse : graph.sparse_initializers) (*this)(sparse);
    for (const NodeProto &node : graph.nodes) (*this)(node);
  }
};

} // namespace

DType element_type(int64_t data_type) {
  std::vector<DType> dtypes(all_dtypes().begin(), all_dtypes().end());
  std::erase(dtypes, DType::int48);
  for (DType dtype : dtypes)
    if (static_cast<int64_t>(dtype) == data_type) return dtype;
  static const std::map<int64_t, std::string> names = {{string_type, "string"},
                                                       {complex128_type, "complex128"}};
  fail("the element type must be one of ", join(dtypes), ", got ",
       names.contains(data_type) ? names.at(data_type) : message("ONNX's type ", data_type));
}

Array TensorReader::read(const TensorProto &tensor) {
  DType dtype = element_type(tensor.data_type);
  if (!tensor.is_external && !tensor.raw_data)
    return is_complex(dtype) || (is_float(dtype) && is_native(dtype))
               ? from_reals(tensor, dtype)
               : from_integers(tensor, dtype);
  int64_t needed = packed_size(tensor.dims, dtype_bits(dtype));
  SharedBytes bytes = tensor.is_external ? external_bytes(tensor, needed)
                                         : SharedBytes{tensor.raw_data.value_or(""), model_.owner};
  expect_count(tensor, dtype, needed, bytes.view.size(), "bytes");
  if (dtype_bits(dtype) < 8) return unpacked(bytes, dtype_bits(dtype), dtype, tensor.dims);
  return Array::view(dtype, tensor.dims, bytes.view.data(), bytes.owner);
}

SharedBytes TensorReader::external_bytes(const TensorProto &tensor, int64_t needed) {
  auto entry = tensor.external_data.find("location");
  if (entry == tensor.external_data.end()) fail("expected the external data's location, got none");
  const std::string &location = entry->second;
  return in_context(message("external data ", quote(location)), [&] {
    const SharedBytes &file = external_file(location);
    int64_t offset = entry_number(tensor, "offset", 0);
    int64_t length = entry_number(tensor, "length", 0);
    if (length == 0) length = needed;
    if (checked_add(offset, length) > std::ssize(file.view))
      fail("expected a file of at least ", offset + length, " bytes, got ", file.view.size());
    return SharedBytes{file.view.substr(offset, length), file.owner};
  });
}

const SharedBytes &TensorReader::external_file(const std::string &location) {
  if (auto known = files_.find(location); known != files_.end()) return known->second;
  SharedBytes file = map_inside_folder(path_, location);
  if (file_kind(file.view) == FileKind::lfs_pointer)
    fail("expected weights, got ", describe_file(file.view));
  return files_[location] = file;
}

void TensorReader::open_external_files(const ModelProto &model) {
  TensorVisitor open{[&](const TensorProto &tensor) {
    auto location = tensor.external_data.find("location");
    try {
      if (tensor.is_external && location != tensor.external_data.end())
        external_file(location->second);
    } catch (const Error &) { // NOLINT(bugprone-empty-catch): `read` reports it, if it matters.
    }
  }};
  open(model.graph);
  for (const FunctionProto &function : model.functions) {
    for (const AttributeProto &attribute : function.attributes) open(attribute);
    for (const NodeProto &node : function.nodes) open(node);
  }
}

} // namespace sartor::onnx
