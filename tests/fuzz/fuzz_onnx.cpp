#include "entry.h"

#include "import/onnx/tensors.h"

namespace sartor::fuzz {
namespace {

void read_tensor(const onnx::TensorProto &tensor) {
  // Without a path, the reader opens no external data.
  Array array = onnx::TensorReader({}, {}).read(tensor);
  expect_same(array, array.copy());
}

void read_tensor(const onnx::SparseTensorProto &sparse) {
  read_tensor(sparse.values);
  read_tensor(sparse.indices);
}

void read_tensors(const onnx::GraphProto &graph);

void read_tensors(const std::vector<onnx::NodeProto> &nodes) {
  for (const onnx::NodeProto &node : nodes)
    for (const onnx::AttributeProto &attribute : node.attributes) {
      if (attribute.tensor) read_tensor(*attribute.tensor);
      if (attribute.sparse_tensor) read_tensor(*attribute.sparse_tensor);
      for (const onnx::GraphProto &inner : attribute.graphs) read_tensors(inner);
    }
}

void read_tensors(const onnx::GraphProto &graph) {
  read_tensors(graph.nodes);
  for (const onnx::SparseTensorProto &sparse : graph.sparse_initializers) read_tensor(sparse);
  for (const onnx::TensorProto &tensor : graph.initializers) read_tensor(tensor);
}

} // namespace

void read_input(std::string_view bytes) {
  if (std::optional<onnx::TensorProto> tensor = onnx::parse_tensor_file(bytes))
    read_tensor(*tensor);
  onnx::ModelProto model = onnx::parse_model(bytes);
  for (const onnx::FunctionProto &function : model.functions) read_tensors(function.nodes);
  read_tensors(model.graph);
}

} // namespace sartor::fuzz
