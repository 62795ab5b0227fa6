// Builds a graph from an ONNX model.
#pragma once

#include "sartor/graph.h"
#include "support/platform/memory.h"

namespace sartor::onnx {

/// `path` locates external data, and is empty for a model in memory. One error lists every node
/// that cannot be imported.
Graph import_model(const SharedBytes &bytes, const std::filesystem::path &path);

class Model;

/// A model that becomes a part of other graphs, on tensors of the caller's choice. Its default
/// inputs are constants.
class InlineModel {
public:
  InlineModel(const SharedBytes &bytes, const std::filesystem::path &path);

  /// With their declared types.
  std::vector<Port> inputs() const;
  /// Removes an attribute from the main graph's nodes of one op type.
  void drop_attribute(std::string_view op_type, std::string_view name);
  /// Adds the model's ops to `function`, on a tensor for each of `inputs()`. Returns the outputs
  /// with their names.
  std::vector<std::pair<std::string, Tensor>> build(Graph function,
                                                    std::vector<Tensor> inputs) const;

private:
  std::shared_ptr<Model> model_;
};

} // namespace sartor::onnx
