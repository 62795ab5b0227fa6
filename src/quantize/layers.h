// Finds the ops of a graph whose weights can be quantised.
#pragma once

#include "graph/rewrite.h"

namespace sartor::quantizer {

/// Returns a tensor's value if it depends on no input.
using ConstantOf = std::function<std::optional<Array>(const Tensor &)>;

/// A convolution, a matmul or an embedding, with constant weights.
struct Layer {
  Node node;
  Array weights = {};
  /// The weights' output-channel axis (N) and reduction axis (K). For an embedding, N is the axis
  /// that the indices select from.
  int64_t n_axis = 1, k_axis = 0;
  /// The axis of the input that matches `k_axis`, if one does. It may be negative.
  std::optional<int64_t> input_k_axis = {};
  /// Set where the bias is constant, with an element for each output channel.
  std::optional<Array> bias = {};
  bool is_embedding = false;
  /// Whether it is inside a branch or a loop.
  bool is_nested = false;
  /// For a matmul whose weights are an embedding's table: the index of that embedding.
  std::optional<size_t> tied_to = {};
  /// The names of the node, the weights and the result. Never empty; reports use the first.
  std::vector<std::string> names = {};

  /// The position of the weights among the node's operands.
  size_t weights_operand() const { return is_embedding ? 0 : 1; }
  /// The activations, or an embedding's indices.
  Tensor input() const { return node.operands()[1 - weights_operand()]; }
  bool is_matmul() const;
};

/// All quantisable layers of a graph, in graph order.
class Layers {
public:
  Layers(const Graph &graph, const ConstantOf &constant_of);

  /// Empty if the node is not a layer.
  std::optional<size_t> index_of(const Node &node) const;
  const Layer &operator[](size_t index) const { return layers_[index]; }
  size_t size() const { return layers_.size(); }
  auto begin() const { return layers_.begin(); }
  auto end() const { return layers_.end(); }

private:
  void collect(const Block &block, bool is_nested, const ConstantOf &constant_of);

  std::vector<Layer> layers_;
  std::unordered_map<const void *, size_t> indices_;
};

/// Whether the op keeps the values of its first operand, and changes at most their layout or type.
bool is_layout_or_cast(const Node &node);

} // namespace sartor::quantizer
