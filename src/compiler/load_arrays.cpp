// Tells an array file's format from its content, and hands it to the reader.
#include "compiler/load_arrays.h"

#include "base/archives/safetensors.h"
#include "base/file_kind.h"
#include "base/npy.h"
#include "graph/rules.h"
#include "import/onnx/tensors.h"

namespace sartor {
namespace {

namespace fs = std::filesystem;

Array read_onnx_tensor(const onnx::TensorProto &tensor, const SharedBytes &file,
                       const fs::path &path) {
  auto array = std::make_shared<Array>(onnx::TensorReader(file, path).read(tensor));
  std::string_view bytes(reinterpret_cast<const char *>(array->bytes()), array->byte_size());
  Array stored = stored_array(array->dtype(), array->shape(), {bytes, array});
  // Unlike `file`, external data is mapped so that a write would fault.
  return tensor.is_external ? stored.copy() : stored;
}

NamedArrays read_arrays(const fs::path &path, const ArrayCheck &check,
                        const std::optional<std::string> &only) {
  SharedBytes file = map_file_for_writing(path);
  FileKind kind = file_kind(file.view);
  if (kind == FileKind::npy) return {{"", view_npy(file)}};
  if (kind == FileKind::zip) return parse_npz(file.view, check, only);
  if (kind == FileKind::safetensors) return parse_safetensors(file);
  std::optional<onnx::TensorProto> tensor = onnx::parse_tensor_file(file.view);
  if (kind != FileKind::unknown || !tensor)
    fail("expected a .npy, .npz, .safetensors or .pb file of arrays, got ", describe_kind(kind),
         kind == FileKind::unknown ? ", or a damaged one" : "");
  return {{tensor->name, read_onnx_tensor(*tensor, file, path)}};
}

} // namespace

NamedArrays load_arrays(const fs::path &path, const ArrayCheck &check) {
  return in_context(path.string(), [&] { return read_arrays(path, check, std::nullopt); });
}

Array load_array(const fs::path &path, const std::string &name, const ArrayCheck &check) {
  return in_context(path.string(), [&] {
    NamedArrays arrays = read_arrays(path, check, name);
    const Array *array = arrays.size() == 1 ? &arrays.begin()->second : arrays.find(name);
    if (!array) fail("expected just one array, or one named ", quote(name), ", got neither");
    return *array;
  });
}

NamedArrays load_arrays(const fs::path &path) { return load_arrays(path, {}); }
Array load_array(const fs::path &path, const std::string &name) {
  return load_array(path, name, {});
}

Tensor Graph::load_constant(const fs::path &path, const std::string &name) {
  return sartor::constant(*this, load_array(path, name));
}

} // namespace sartor
