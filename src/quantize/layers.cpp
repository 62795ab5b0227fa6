#include "quantize/layers.h"

#include "graph/rules.h"

namespace sartor::quantizer {
namespace {

bool is_one_of(const Node &node, std::initializer_list<std::string_view> names) {
  return contains(names, node.def().name);
}

bool only_moves(const Node &node) {
  return is_one_of(node, {"reshape", "reshape_keeping", "flatten", "transpose", "squeeze",
                          "expand_dims", "identity", "slice", "strided_slice", "split", "max_pool",
                          "depth_to_space", "space_to_depth", "pixel_shuffle"});
}

/// These take the sums of the op before them as they are.
bool joins_producer(const Node &node) {
  return is_one_of(node, {"relu", "relu6", "clip", "batch_norm"});
}

bool has_integer_form(const Node &node) {
  return only_moves(node) || joins_producer(node) ||
         is_one_of(node, {"add", "subtract", "multiply", "concatenate", "mean", "average_pool",
                          "pad_ends", "resize", "resample", "sigmoid", "tanh", "silu",
                          "hard_sigmoid", "hard_swish", "leaky_relu", "softmax"});
}

} // namespace

std::optional<Layer>
Layer::of(const Node &node,
          const std::function<std::optional<Array>(const Tensor &)> &constant_of) {
  Layer layer{{}, 1, 0};
  Tensor bias;
  if (auto conv = node.as<ops::Conv>()) {
    bool is_oihw = conv->weight_layout == "OIHW";
    layer.column_axis = is_oihw ? 0 : conv->weights.rank() - 1;
    layer.depth_axis = is_oihw ? 1 : conv->weights.rank() - 2;
    bias = conv->bias;
  } else if (auto spread = node.as<ops::ConvTranspose>()) {
    if (spread->groups != 1 || spread->weight_layout != "OIHW") return std::nullopt;
    bias = spread->bias;
  } else if (auto gemm = node.as<ops::Gemm>()) {
    if (gemm->transpose_b) std::swap(layer.column_axis, layer.depth_axis);
    if (gemm->alpha == 1 && gemm->beta == 1) bias = gemm->c;
  } else if (auto take = node.as<ops::Take>(); take && take->axis == 0) {
    layer = {{}, 0, 1, {}, true};
  } else if (!node.is<ops::Matmul>()) {
    return std::nullopt;
  }
  Tensor weights = node.operands()[layer.place()];
  if (!is_float(weights.dtype()) || is_storage(weights.dtype()) || !weights.type().is_ranked() ||
      (weights.rank() != 2 && !node.is<ops::Conv>() && !node.is<ops::ConvTranspose>()))
    return std::nullopt;
  std::optional<Array> values = constant_of(weights);
  if (!values || values->size() == 0) return std::nullopt;
  layer.weights = *values;
  if (bias && bias.shape() == Shape{weights.dim(layer.column_axis)}) layer.bias = constant_of(bias);
  return layer;
}

IntegerOps::IntegerOps(const Graph &graph, const Layers &layers,
                       const std::function<bool(const Tensor &)> &is_constant)
    : nodes_(body_of(graph).nodes()) {
  std::unordered_set<const void *> wanted;
  auto is_layer = [&](const Node &node) {
    auto layer = layers.find(node.id());
    return layer != layers.end() && !layer->second.is_embedding &&
           node.result().dtype() == DType::float32;
  };
  auto takes_codes = [&](const Node &user) { return wanted.contains(user.id()); };
  for (const Node &node : nodes_ | std::views::reverse) {
    auto is_wanted = [&](const Tensor &result) {
      return result.dtype() == DType::float32 && std::ranges::all_of(users_of(result), takes_codes);
    };
    if (is_layer(node) || node.is<ops::Output>() ||
        (has_integer_form(node) && std::ranges::all_of(node.results(), is_wanted)))
      wanted.insert(node.id());
  }
  for (const Node &node : nodes_) {
    if (!wanted.contains(node.id())) continue;
    std::vector<Tensor> operands = node.operands();
    for (const Tensor &x : operands)
      if (is_constant(x)) constants_.insert(id_of(x));
    if (is_layer(node) ||
        std::ranges::any_of(operands, [&](const Tensor &x) { return is_member(x); }))
      members_.insert(node.id());
  }
}

bool IntegerOps::is_activation(const Tensor &x) const {
  return x.type().is_tensor() && x.dtype() == DType::float32 && !constants_.contains(id_of(x));
}

bool IntegerOps::is_member(const Tensor &x) const {
  std::optional<Node> producer = producer_of(x);
  return producer && members_.contains(producer->id());
}

bool IntegerOps::rounds(const Node &user, const Tensor &x) const {
  if (!members_.contains(user.id()) || !is_activation(x)) return false;
  bool adds_bias =
      user.is<ops::Add>() && std::ranges::count_if(user.operands(), [&](const Tensor &term) {
                               return is_activation(term);
                             }) == 1;
  return !(is_member(x) && has_one_use(x) && !only_moves(producer_of(x).value()) &&
           (joins_producer(user) || adds_bias));
}

Tensor IntegerOps::range_source(Tensor x) const {
  while (is_member(x) && only_moves(producer_of(x).value()))
    x = producer_of(x).value().operands()[0];
  return x;
}

std::vector<Tensor> IntegerOps::range_sources() const {
  std::vector<Tensor> sources;
  std::unordered_set<const void *> seen;
  for (const Node &node : nodes_)
    for (const Tensor &x : node.operands())
      if (rounds(node, x) && seen.insert(id_of(range_source(x))).second)
        sources.push_back(range_source(x));
  return sources;
}

} // namespace sartor::quantizer
