#include "quantize/rewriter.h"

#include "graph/rebuild.h"
#include "graph/rules.h"
#include "support/dtype/element.h"

namespace sartor::quantizer {
namespace {

// Leaves headroom in int32 for the accumulators that are added to a bias.
constexpr float max_quantized_bias = 1 << 24;
// A search for int8 scales pays only where a few input channels cause most of the error.
constexpr float min_outlier_importance = 100;

struct Affine {
  explicit Affine(const Range &range) : scale((range.highest - range.lowest) / UINT8_MAX) {
    if (!std::isnormal(scale)) scale = 1;
    zero_point = static_cast<int8_t>(
        std::clamp<float>(std::rint(INT8_MIN - range.lowest / scale), INT8_MIN, INT8_MAX));
  }

  float scale;
  int8_t zero_point;
};

Tensor through_int8(const Tensor &x, float scale, int8_t zero_point) {
  std::array parameters{constant(graph_of(x), Array::scalar(scale)),
                        constant(graph_of(x), Array::scalar(zero_point))};
  return dequantize(quantize(x, parameters[0], parameters[1], DType::int8), parameters[0],
                    parameters[1]);
}

/// `x` as whole numbers in the range of int8, and the scale of each row.
struct ScaledRows {
  explicit ScaledRows(const Tensor &x)
      : scales(maximum(max(abs(x), -1, true) / INT8_MAX, std::numeric_limits<float>::min())),
        levels(through_int8(x / scales, 1, 0)) {}

  Tensor scales, levels;
};

/// The float weights that no layer reads any more, and the tensors that they were made from.
std::unordered_set<const void *> replaced_weights(const FloatModel &model,
                                                  const PrecisionPlan &plan) {
  std::unordered_set<const void *> replaced;
  std::vector<Node> nodes = body_of(model.graph).nodes();
  for (const Node &node : nodes | std::views::reverse) {
    if (node.results().size() != 1 || node.def().traits.effect || node.def().binds_symbols())
      continue;
    Tensor x = node.result();
    auto drops = [&](const Node &user) {
      std::optional<size_t> index = model.layers.index_of(user);
      if (!index) return user.results().size() == 1 && replaced.contains(id_of(user.result()));
      std::vector<Tensor> operands = user.operands();
      return plan[*index].precision != Precision::unquantized &&
             operands[model.layers[*index].weights_operand()].is(x) &&
             std::ranges::count(operands, id_of(x), id_of) == 1;
    };
    if (std::vector<Node> users = users_of(x); !users.empty() && std::ranges::all_of(users, drops))
      replaced.insert(id_of(x));
  }
  return replaced;
}

} // namespace

/// The state of one rebuild. With `narrow`, the copy is switchable.
class Rewriter::Copy {
public:
  Copy(Rewriter &owner, const PrecisionPlan &plan, const PrecisionPlan *narrow)
      : owner_(owner), layers_(owner.model_.layers), plan_(plan), narrow_(narrow),
        integer_ops_(integer_ops_of(owner.model_, plan)) {}

  Quantization run() {
    const Graph &source = owner_.model_.graph;
    TensorNames names = names_of(source);
    std::unordered_set<const void *> replaced = replaced_weights(owner_.model_, plan_);
    std::erase_if(names, [&](const auto &entry) { return replaced.contains(entry.first); });
    auto intercept = [&](const Node &node, Translation &to, const AddBlock &) {
      if (narrow_ && !switches_)
        switches_ =
            to.target.input(std::string(switches_input), {Dim(layers_.size())}, DType::boolean);
      // The placeholder for a replaced weight is never used.
      bool is_replaced = node.results().size() == 1 && replaced.contains(id_of(node.result()));
      return is_replaced ? Replacement(Tensor()) : add(node, to);
    };
    summary_.graph = rebuild(body_of(source), {.names = names, .intercept = intercept});
    summary_.weight_error = squares_ > 0 ? std::sqrt(squared_errors_ / squares_) : 0;
    return summary_;
  }

private:
  Replacement add(const Node &node, const Translation &to) {
    std::optional<size_t> index = layers_.index_of(node);
    std::vector<Tensor> sources = node.operands();
    auto is_rounded = [&](const Tensor &x) { return integer_ops_.rounds(node, x); };
    if (!index && std::ranges::none_of(sources, is_rounded)) return {};
    OpArgs args = to.args_of(node);
    for (auto source = sources.begin(); std::vector<Tensor> &group : args.operands)
      for (Tensor &x : group) {
        if (is_rounded(*source)) x = rounded(*source, x);
        ++source;
      }
    if (auto output = node.as<ops::Output>()) name_tensor(output->name, args.operands[0][0]);
    renew_symbols(to.target, node.def(), args);
    if (!index) return build(to.target, node.def(), args);
    owner_.progress_.show("rounding layer", *index, layers_.size());
    if (is_switched(*index)) return add_switched_layer(*index, to.target, args);
    return add_layer(*index, plan_[*index].precision, to.target, args);
  }

  bool is_switched(size_t index) const {
    return narrow_ && (*narrow_)[index].precision != plan_[index].precision;
  }

  /// Empty for a constant, which is not quantised here.
  std::optional<Affine> affine_of(const Tensor &x) const {
    auto range = owner_.stats_.ranges.find(id_of(integer_ops_.range_source(x)));
    return range == owner_.stats_.ranges.end() ? std::nullopt
                                               : std::optional(Affine(range->second));
  }

  Tensor rounded(const Tensor &source, const Tensor &x) {
    Tensor &result = rounded_[id_of(source)];
    Affine affine = affine_of(source).value();
    if (!result) result = through_int8(x, affine.scale, affine.zero_point);
    return result;
  }

  std::vector<Tensor> add_switched_layer(size_t index, const Graph &graph, const OpArgs &args) {
    Precision narrow = (*narrow_)[index].precision;
    auto narrow_branch = [&] {
      OpArgs own = args;
      std::optional<Affine> affine = affine_of(layers_[index].input());
      if (narrow == Precision::int8_static && affine)
        own.operands[0][0] = through_int8(own.operands[0][0], affine->scale, affine->zero_point);
      return std::vector{add_layer(index, narrow, graph, own)};
    };
    auto wide_branch = [&] {
      return std::vector{add_layer(index, plan_[index].precision, graph, args)};
    };
    Tensor position = constant(graph, Array::scalar<int64_t>(index));
    return build_cond(take(switches_, position, 0), narrow_branch, wide_branch, {});
  }

  /// For static int8, the input in `args` is already quantised.
  Tensor add_layer(size_t index, Precision precision, const Graph &graph, OpArgs args) {
    const Layer &layer = layers_[index];
    Tensor &weights = args.operands[layer.weights_operand()][0];
    std::optional<Affine> input = affine_of(layer.input());
    if (precision == Precision::unquantized) {
      summary_.bytes_before += layer.weights.byte_size();
      summary_.bytes_after += layer.weights.byte_size();
    } else if (precision == Precision::int8_static && input && layer.bias) {
      quantize_with_bias(layer, input->scale, graph, args);
    } else {
      weights = dequantized_weights(index, precision, graph);
      if (weights.dtype() != layer.weights.dtype())
        weights = astype(weights, layer.weights.dtype());
    }
    if (precision != Precision::int8_dynamic) return build(graph, layer.node.def(), args)[0];

    // The rows' scales apply after the matmul, so it has the QDQ form that integer kernels take.
    const Tensor &x = args.operands[0][0];
    ScaledRows rows =
        is_in_body(index) ? scaled_rows_.try_emplace(id_of(x), x).first->second : ScaledRows(x);
    auto op = layer.node.as<ops::Gemm>();
    if (!op) return matmul(rows.levels, weights) * rows.scales;
    Tensor y = gemm(rows.levels, weights, {}, {.transpose_b = op->transpose_b}) * rows.scales;
    return op->c ? y + args.operands[2][0] : y;
  }

  /// Whether the layer's ops go in the graph's body, where later layers can share them.
  bool is_in_body(size_t index) const { return !layers_[index].is_nested && !is_switched(index); }

  /// A tied output layer shares the int8 table of its embedding.
  Tensor dequantized_weights(size_t index, Precision precision, const Graph &graph) {
    const Layer &layer = layers_[index];
    auto table = layer.tied_to ? tables_.find(*layer.tied_to) : tables_.end();
    if (table != tables_.end() &&
        (precision == Precision::int8_weights || precision == Precision::int8_dynamic))
      return layer.n_axis == 0 ? table->second : transpose(table->second);
    bool is_int4 = precision == Precision::int4_weights;
    const QuantizedWeights &weights = owner_.weights_of(index, is_int4 ? DType::int4 : DType::int8);
    note(layer, weights);
    Tensor floats = weights.dequantized(graph);
    if (layer.is_embedding && !is_int4 && is_in_body(index)) tables_[index] = floats;
    return floats;
  }

  /// The bias becomes int32, with the accumulators' scale.
  void quantize_with_bias(const Layer &layer, float input_scale, const Graph &graph, OpArgs &args) {
    std::vector<float> bias = get_elements<float>(*layer.bias), min_scales = bias;
    for (float &scale : min_scales) scale = std::abs(scale) / max_quantized_bias / input_scale;
    QuantizedWeights weights = to_int8(layer.weights, layer.n_axis, min_scales);
    note(layer, weights);
    args.operands[1][0] = weights.dequantized(graph);
    std::vector<float> scales = get_elements<float>(weights.scales);
    std::vector<int32_t> steps(bias.size());
    for (size_t i = 0; i < bias.size(); ++i)
      steps[i] = convert_element<int32_t>(std::rint(bias[i] / (scales[i] *= input_scale)));
    Tensor stored = constant(graph, Array::from(steps));
    args.operands[2][0] = dequantize(stored, constant(graph, Array::from(scales)), {}, 0);
  }

  void note(const Layer &layer, const QuantizedWeights &weights) {
    ++summary_.weights;
    summary_.bytes_before += layer.weights.byte_size();
    summary_.bytes_after += weights.bytes();
    squares_ += weights.squares;
    squared_errors_ += weights.squared_errors;
  }

  Rewriter &owner_;
  const Layers &layers_;
  const PrecisionPlan &plan_;
  const PrecisionPlan *narrow_;
  IntegerOps integer_ops_;
  Tensor switches_;
  TensorMap rounded_;
  std::unordered_map<const void *, ScaledRows> scaled_rows_;
  std::unordered_map<size_t, Tensor> tables_;
  Quantization summary_;
  double squares_ = 0, squared_errors_ = 0;
};

Quantization Rewriter::quantized_copy(const PrecisionPlan &plan) {
  return Copy(*this, plan, nullptr).run();
}

Graph Rewriter::switchable_copy(const PrecisionPlan &wide, const PrecisionPlan &narrow) {
  return Copy(*this, wide, &narrow).run().graph;
}

const QuantizedWeights &Rewriter::weights_of(size_t index, DType dtype) {
  if (auto known = weights_.find({index, dtype}); known != weights_.end()) return known->second;
  const Layer &layer = model_.layers[index];
  // A tied embedding table is quantised to suit the matmul that shares it.
  auto matmul = std::ranges::find(model_.layers, std::optional(index), &Layer::tied_to);
  auto measured = stats_.importance.find(
      matmul == model_.layers.end() ? index : matmul - model_.layers.begin());
  std::vector<float> importance =
      measured == stats_.importance.end() ? std::vector<float>() : measured->second;
  bool has_outliers = layer.weights.rank() == 2 && !importance.empty() &&
                      std::ranges::max(importance) > min_outlier_importance;
  return weights_[{index, dtype}] =
             dtype == DType::int4 ? to_int4(layer.weights, layer.k_axis, blocks_, importance)
             : has_outliers       ? to_searched_int8(layer.weights, layer.n_axis, importance)
                                  : to_int8(layer.weights, layer.n_axis);
}

} // namespace sartor::quantizer
