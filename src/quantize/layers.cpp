#include "quantize/layers.h"

#include "graph/rules.h"
#include "support/dtype/element.h"

namespace sartor::quantizer {
namespace {

std::optional<Layer> as_layer(const Node &node, const ConstantOf &constant_of) {
  Layer layer{node};
  Tensor bias;
  if (auto conv = node.as<ops::Conv>()) {
    bool is_oihw = conv->weight_layout == "OIHW";
    layer.n_axis = is_oihw ? 0 : conv->weights.rank() - 1;
    layer.k_axis = is_oihw ? 1 : conv->weights.rank() - 2;
    if (conv->groups == 1) layer.input_k_axis = conv->layout == "NCHW" ? 1 : -1;
    bias = conv->bias;
  } else if (auto transposed = node.as<ops::ConvTranspose>()) {
    if (transposed->groups != 1 || transposed->weight_layout != "OIHW") return std::nullopt;
    layer.input_k_axis = transposed->layout == "NCHW" ? 1 : -1;
    bias = transposed->bias;
  } else if (auto gemm = node.as<ops::Gemm>()) {
    if (gemm->transpose_b) std::swap(layer.n_axis, layer.k_axis);
    if (!gemm->transpose_a) layer.input_k_axis = -1;
    if (gemm->alpha == 1 && gemm->beta == 1) bias = gemm->c;
  } else if (auto take = node.as<ops::Take>(); take && take->axis == 0) {
    std::swap(layer.n_axis, layer.k_axis);
    layer.is_embedding = true;
  } else if (node.is<ops::Matmul>()) {
    layer.input_k_axis = -1;
  } else {
    return std::nullopt;
  }
  Tensor weights = node.operands()[layer.weights_operand()];
  if (!is_float(weights.dtype()) || is_storage(weights.dtype()) || !weights.type().is_ranked() ||
      (weights.rank() != 2 && !node.is<ops::Conv>() && !node.is<ops::ConvTranspose>()))
    return std::nullopt;
  std::optional<Array> values = constant_of(weights);
  if (!values || values->size() == 0) return std::nullopt;
  layer.weights = *values;
  if (!layer.input().type().is_ranked()) layer.input_k_axis.reset();
  if (bias && bias.shape() == Shape{weights.dim(layer.n_axis)}) layer.bias = constant_of(bias);
  return layer;
}

/// Compares values, since some exporters store a tied table a second time.
bool has_table_as_weights(const Layer &matmul, const Layer &embedding) {
  const Array &table = embedding.weights, &weights = matmul.weights;
  int64_t rows = table.shape()[0], width = table.shape()[1];
  if (weights.dtype() != table.dtype() || weights.shape()[matmul.n_axis] != rows ||
      weights.shape()[matmul.k_axis] != width)
    return false;
  Ints strides = row_major_strides(weights.shape());
  int64_t size = dtype_size(table.dtype());
  for (int64_t n = 0; n < rows; ++n)
    for (int64_t k = 0; k < width; ++k) {
      int64_t offset = n * strides[matmul.n_axis] + k * strides[matmul.k_axis];
      if (std::memcmp(table.bytes() + (n * width + k) * size, weights.bytes() + offset * size,
                      size) != 0)
        return false;
    }
  return true;
}

std::vector<std::string> layer_names(const Layer &layer, const TensorNames &tensor_names) {
  std::vector<std::string> names;
  if (std::optional<std::string> name = layer.node.source_loc().name) names.push_back(*name);
  auto add = [&](const Tensor &x) {
    if (auto found = tensor_names.find(id_of(x)); found != tensor_names.end())
      names = joined(names, found->second);
  };
  for (Tensor x = layer.node.operands()[layer.weights_operand()];;) {
    add(x);
    std::optional<Node> producer = producer_of(x);
    if (!producer || !is_layout_or_cast(*producer)) break;
    x = producer->operands()[0];
  }
  add(layer.node.result());
  return names;
}

} // namespace

bool Layer::is_matmul() const { return node.is<ops::Matmul>() || node.is<ops::Gemm>(); }

Layers::Layers(const Graph &graph, const ConstantOf &constant_of) {
  collect(body_of(graph), false, constant_of);
  TensorNames names = names_of(graph);
  for (size_t i = 0; i < size(); ++i) {
    Layer &layer = layers_[i];
    layer.names = layer_names(layer, names);
    if (layer.names.empty()) layer.names.push_back(message("layer_", i));
    for (size_t other = 0; other < size() && layer.is_matmul() && !layer.tied_to; ++other)
      if (layers_[other].is_embedding && has_table_as_weights(layer, layers_[other]))
        layer.tied_to = other;
  }
}

void Layers::collect(const Block &block, bool is_nested, const ConstantOf &constant_of) {
  for (const Node &node : block.nodes()) {
    if (std::optional<Layer> layer = as_layer(node, constant_of)) {
      layer->is_nested = is_nested;
      indices_[node.id()] = layers_.size();
      layers_.push_back(*layer);
    }
    for (const Block &region : node.regions()) collect(region, true, constant_of);
  }
}

std::optional<size_t> Layers::index_of(const Node &node) const {
  auto found = indices_.find(node.id());
  return found == indices_.end() ? std::nullopt : std::optional(found->second);
}

bool is_layout_or_cast(const Node &node) {
  return is_any<ops::Reshape, ops::ReshapeKeeping, ops::ReshapeLike, ops::Flatten, ops::Transpose,
                ops::Squeeze, ops::ExpandDims, ops::Identity, ops::Slice, ops::StridedSlice,
                ops::SliceView, ops::BroadcastTo, ops::Astype, ops::EnsureShape, ops::EnsureDtype>(
      node);
}

} // namespace sartor::quantizer
