// The public readers of array files, which also accept ONNX tensor files.
#include "compiler/load_arrays.h"

#include "graph/rules.h"
#include "import/onnx/tensors.h"
#include "support/io/file_kind.h"
#include "support/io/mapped_file.h"
#include "support/io/stored_array.h"

namespace sartor {

namespace fs = std::filesystem;

std::optional<NamedArrays> read_onnx_tensor_file(const SharedBytes &file, const fs::path &path) {
  if (file_kind(file.view) != FileKind::unknown) return std::nullopt;
  std::optional<onnx::TensorProto> tensor = onnx::parse_tensor_file(file.view);
  if (!tensor) return std::nullopt;
  auto array = std::make_shared<Array>(onnx::TensorReader(file, path).read(*tensor));
  Array stored = stored_array(array->dtype(), array->shape(), {bytes_of(*array), array});
  return NamedArrays{{tensor->name, stored}};
}

NamedArrays load_arrays(const fs::path &path) {
  return load_arrays(path, {}, read_onnx_tensor_file);
}

Array load_array(const fs::path &path, const std::string &name) {
  return load_array(path, name, {}, read_onnx_tensor_file);
}

Tensor Graph::load_constant(const fs::path &path, const std::string &name) {
  return sartor::constant(*this, parse_file(path, [&](const SharedBytes &file) {
    return view_array(file, path, name, {}, read_onnx_tensor_file);
  }));
}

} // namespace sartor
