#include "quantize/rewriter.h"

#include "base/element.h"
#include "graph/rebuild.h"
#include "graph/rules.h"
#include "quantize/weights.h"

namespace sartor::quantizer {
namespace {

// Leaves room in int32 for the sums that join a bias.
constexpr float largest_bias_code = 1 << 24;

struct Affine {
  explicit Affine(const Range &range) : scale((range.highest - range.lowest) / UINT8_MAX) {
    if (!std::isnormal(scale)) scale = 1;
    zero_point = static_cast<int8_t>(
        std::clamp<float>(std::rint(INT8_MIN - range.lowest / scale), INT8_MIN, INT8_MAX));
  }

  float scale;
  int8_t zero_point;
};

class Rewriter {
public:
  Rewriter(const Layers &layers, DType weights, const std::optional<Calibrated> &activations)
      : layers_(layers), weight_type_(weights), activations_(activations) {}

  Replacement add(const Node &node, const Translation &to) {
    auto layer = layers_.find(node.id());
    std::vector<Tensor> sources = node.operands();
    auto is_rounded = [&](const Tensor &x) {
      return activations_ && activations_->ops.rounds(node, x);
    };
    if (layer == layers_.end() && std::ranges::none_of(sources, is_rounded)) return {};
    OpArgs args = to.args_of(node);
    for (auto source = sources.begin(); std::vector<Tensor> &group : args.operands)
      for (Tensor &x : group) {
        if (is_rounded(*source)) x = rounded(*source, x);
        ++source;
      }
    if (layer != layers_.end())
      quantize_layer(layer->second, to.target, args,
                     is_rounded(sources[0]) ? std::optional(affine_of(sources[0]).scale)
                                            : std::nullopt);
    if (auto output = node.as<ops::Output>()) name_tensor(output->name, args.operands[0][0]);
    renew_symbols(to.target, node.def(), args);
    return build(to.target, node.def(), args);
  }

  Quantization summary(const Graph &graph) {
    summary_.graph = graph;
    summary_.weight_error = squares_ > 0 ? std::sqrt(squared_errors_ / squares_) : 0;
    return summary_;
  }

private:
  Affine affine_of(const Tensor &x) const {
    const Calibrated &known = activations_.value();
    return Affine(known.ranges.at(id_of(known.ops.range_source(x))));
  }

  Tensor rounded(const Tensor &source, const Tensor &x) {
    Tensor &result = rounded_[id_of(source)];
    if (result) return result;
    Affine affine = affine_of(source);
    std::array parameters{constant(graph_of(x), Array::scalar(affine.scale)),
                          constant(graph_of(x), Array::scalar(affine.zero_point))};
    return result = dequantize(quantize(x, parameters[0], parameters[1], DType::int8),
                               parameters[0], parameters[1]);
  }

  /// With a `data_scale`, the bias becomes int32 in steps of the sums.
  void quantize_layer(const Layer &layer, const Graph &graph, OpArgs &args,
                      std::optional<float> data_scale) {
    constexpr int64_t least_blocked_depth = 16;
    float step = data_scale.value_or(1);
    std::vector<float> bias =
        data_scale && layer.bias ? get_elements<float>(*layer.bias) : std::vector<float>();
    std::vector<float> least_scales = bias;
    for (float &scale : least_scales) scale = std::abs(scale) / largest_bias_code / step;
    bool has_blocks = weight_type_ == DType::int4 &&
                      layer.weights.shape()[layer.depth_axis] >= least_blocked_depth;
    WeightCodes codes = has_blocks ? to_int4(layer.weights, layer.depth_axis)
                                   : to_int8(layer.weights, layer.column_axis, least_scales);
    Tensor floats = codes.dequantized(graph);
    DType dtype = layer.weights.dtype();
    args.operands[layer.place()][0] = dtype == floats.dtype() ? floats : astype(floats, dtype);
    note(layer.weights, codes);
    if (bias.empty()) return;
    std::vector<float> scales = get_elements<float>(codes.scales);
    std::vector<int32_t> steps(bias.size());
    for (size_t i = 0; i < bias.size(); ++i)
      steps[i] = convert_element<int32_t>(std::rint(bias[i] / (scales[i] *= step)));
    Tensor stored = constant(graph, Array::from(steps));
    args.operands[2][0] = dequantize(stored, constant(graph, Array::from(scales)), {}, 0);
  }

  void note(const Array &weights, const WeightCodes &codes) {
    ++summary_.weights;
    summary_.bytes_before += weights.byte_size();
    summary_.bytes_after += codes.bytes();
    squares_ += codes.squares;
    squared_errors_ += codes.squared_errors;
  }

  const Layers &layers_;
  DType weight_type_;
  const std::optional<Calibrated> &activations_;
  TensorMap rounded_;
  Quantization summary_;
  double squares_ = 0, squared_errors_ = 0;
};

/// The float weights that nothing reads any more, and the tensors that they were made from.
std::unordered_set<const void *> replaced_weights(const Graph &graph, const Layers &layers) {
  std::unordered_set<const void *> replaced;
  std::vector<Node> nodes = body_of(graph).nodes();
  for (const Node &node : nodes | std::views::reverse) {
    if (node.results().size() != 1 || node.def().traits.effect || node.def().binds_symbols())
      continue;
    Tensor x = node.result();
    auto drops = [&](const Node &user) {
      auto layer = layers.find(user.id());
      if (layer == layers.end())
        return user.results().size() == 1 && replaced.contains(id_of(user.result()));
      std::vector<Tensor> operands = user.operands();
      return operands[layer->second.place()].is(x) &&
             std::ranges::count(operands, id_of(x), id_of) == 1;
    };
    if (std::vector<Node> users = users_of(x); !users.empty() && std::ranges::all_of(users, drops))
      replaced.insert(id_of(x));
  }
  return replaced;
}

} // namespace

Quantization quantized_copy(const Graph &graph, const Layers &layers, DType weights,
                            const std::optional<Calibrated> &activations) {
  Rewriter rewriter(layers, weights, activations);
  TensorNames names = names_of(graph);
  std::unordered_set<const void *> replaced = replaced_weights(graph, layers);
  std::erase_if(names, [&](const auto &entry) { return replaced.contains(entry.first); });
  auto intercept = [&](const Node &node, Translation &to, const AddBlock &) {
    // What stands in for a replaced weight is never used.
    bool is_replaced = node.results().size() == 1 && replaced.contains(id_of(node.result()));
    return is_replaced ? Replacement(Tensor()) : rewriter.add(node, to);
  };
  return rewriter.summary(rebuild(body_of(graph), {.names = names, .intercept = intercept}));
}

} // namespace sartor::quantizer
