#include "entry.h"

#include "import/onnx/tensors.h"

namespace sartor::fuzz {
namespace {

void read_tensor(const onnx::TensorProto &tensor) {
  // Without a path, the reader opens no external data.
  Array array = onnx::TensorReader({}, {}).read(tensor);
  expect_same(array, array.copy());
}

void read_tensors(const onnx::GraphProto &graph) {
  for (const onnx::TensorProto &tensor : graph.initializers) read_tensor(tensor);
  for (const onnx::NodeProto &node : graph.nodes)
    for (const onnx::AttributeProto &attribute : node.attributes) {
      if (attribute.type == onnx::AttributeProto::Type::tensor) read_tensor(attribute.tensor);
      for (const onnx::GraphProto &inner : attribute.graphs) read_tensors(inner);
    }
}

} // namespace

void read_input(std::string_view bytes) {
  if (std::optional<onnx::TensorProto> tensor = onnx::parse_tensor_file(bytes))
    read_tensor(*tensor);
  read_tensors(onnx::parse_model(bytes).graph);
}

} // namespace sartor::fuzz
