// Layers that downstream tools expect as single ONNX ops.
#include "export/onnx/rules.h"

#include "support/dtype/element.h"

namespace sartor::onnx_out {
namespace {

using namespace ops;

template <typename Op>
Rule along_axis(const char *type) {
  return rule<Op>(
      [](const Op &op) { return is_common_float(op.x); },
      [=](Emitter &e, const Op &op, auto &) { return e.op(type, {e(op.x)}, {{"axis", op.axis}}); });
}

Value filled(Emitter &e, double value, DType dtype, const Shape &shape) {
  return e.op("Expand", {e.number(value, dtype), e.sizes(shape)});
}

bool fits(const Tensor &parameter, const Shape &shape) {
  return parameter && parameter.shape() == shape;
}

Attributes epsilon_of(double epsilon) { return {{"epsilon", static_cast<float>(epsilon)}}; }

bool is_plain_gemm(const Gemm &op) {
  return is_common_float(op.a) && op.a.rank() == 2 && op.b.rank() == 2;
}

Value multiplied(Emitter &e, const Gemm &op, const Node &) {
  return e.op("Gemm", {e(op.a), e(op.b), op.beta == 0 ? Value() : e(op.c)},
              {{"alpha", static_cast<float>(op.alpha)},
               {"beta", static_cast<float>(op.beta)},
               {"transA", op.transpose_a},
               {"transB", op.transpose_b}});
}

Shape normalized_shape(const LayerNorm &op) {
  return sublist(op.x.shape(), normalize_axis(op.axis, op.x.rank()), op.x.rank());
}

bool is_plain_layer_norm(const LayerNorm &op) {
  Shape shape = normalized_shape(op);
  return is_common_float(op.x) && (!op.scale || fits(op.scale, shape)) &&
         (!op.bias || fits(op.bias, shape));
}

Value layer_normalized(Emitter &e, const LayerNorm &op, const Node &) {
  Value scale = op.scale ? e(op.scale) : filled(e, 1, op.x.dtype(), normalized_shape(op));
  return e.op("LayerNormalization", {e(op.x), scale, e(op.bias)},
              joined(epsilon_of(op.epsilon), Attributes{{"axis", op.axis}}));
}

/// For an op whose other operands must each have an entry for each channel.
template <typename Op>
Rule per_channel(const char *type, int64_t min_rank) {
  auto suits = [=](const Node &node) {
    Op op = Op::read(node.args());
    if constexpr (std::is_same_v<Op, BatchNorm>)
      if (normalize_axis(op.axis, op.x.rank()) != 1) return false;
    return is_common_float(op.x) && op.x.rank() >= min_rank &&
           std::ranges::all_of(node.operands() | std::views::drop(1),
                               [&](const Tensor &operand) { return fits(operand, {op.x.dim(1)}); });
  };
  return {Op::def, suits, [=](Emitter &e, const Node &node) {
            return Values{
                e.op(type, e(node.operands()), epsilon_of(Op::read(node.args()).epsilon))};
          }};
}

bool is_zero(const Tensor &tensor) {
  auto fixed = tensor ? match<Constant>(tensor) : std::nullopt;
  return !tensor || (fixed && std::ranges::all_of(get_elements<double>(fixed->value),
                                                  [](double value) { return value == 0; }));
}

template <typename Op>
bool has_own_zero(const Op &op, DType quantized) {
  return fits(op.zero_point, op.scale.shape()) && op.zero_point.dtype() == quantized;
}

template <typename Op>
bool is_linear_quantization(const Op &op, DType quantized) {
  bool is_small_integer =
      is_integer(quantized) && dtype_bits(quantized) >= 4 && dtype_bits(quantized) <= 16;
  bool is_shaped = op.block_size > 0 || op.scale.rank() == 0 ||
                   (op.x.rank() > 0 && fits(op.scale, {op.x.dim(op.axis)}));
  return op.scale.dtype() == DType::float32 && is_shaped &&
         ((is_small_integer && has_own_zero(op, quantized)) ||
          ((is_small_integer || (quantized == DType::int32 && std::is_same_v<Op, Dequantize>)) &&
           is_zero(op.zero_point)));
}

template <typename Op>
Value quantization(Emitter &e, const Op &op, const char *type, DType quantized, DType result) {
  Attributes attributes;
  if (op.scale.rank() > 0) attributes = {{"axis", op.axis}, {"block_size", op.block_size}};
  if (!has_own_zero(op, quantized) && result == quantized)
    attributes.emplace_back("output_dtype", static_cast<int64_t>(quantized));
  return e.op(result, type,
              {e(op.x), e(op.scale), has_own_zero(op, quantized) ? e(op.zero_point) : Value()},
              attributes);
}

template <typename Op>
bool is_plain_recurrence(const Op &op, std::string_view activations) {
  std::string_view given = op.activations;
  return op.x.dtype() == DType::float32 && !op.lengths && !op.mask && op.clip == 0 &&
         op.x.dim(0) != 0 && op.recurrent_weights.dim(2).is_constant() &&
         given.substr(0, given.find_last_not_of(' ') + 1) == activations;
}

/// `states` follow the lengths among ONNX's inputs.
template <typename Op>
Values recurrence(Emitter &e, const Op &op, const Node &node, const char *type,
                  const Tensor &recurrent_bias, const Values &states, const Attributes &more = {}) {
  auto half = [&](const Tensor &bias) {
    return bias ? e(bias) : filled(e, 0, op.x.dtype(), sublist(op.weights.shape(), 0, 2));
  };
  Value bias = op.bias || recurrent_bias
                   ? e.op("Concat", {half(op.bias), half(recurrent_bias)}, {{"axis", 1}})
                   : Value();
  Attributes attributes{{"direction", op.direction},
                        {"hidden_size", op.recurrent_weights.dim(2).value()}};
  return e.op(std::vector(node.results().size(), op.x.dtype()), type,
              joined(Values{e(op.x), e(op.weights), e(op.recurrent_weights), bias, {}}, states),
              joined(attributes, more));
}

std::vector<Rule> recurrent_rules() {
  return {
      rule<Rnn>([](const Rnn &op) { return is_plain_recurrence(op, "tanh"); },
                [](Emitter &e, const Rnn &op, const Node &node) {
                  return recurrence(e, op, node, "RNN", {}, {e(op.hidden)});
                }),
      rule<Gru>([](const Gru &op) { return is_plain_recurrence(op, "sigmoid tanh"); },
                [](Emitter &e, const Gru &op, const Node &node) {
                  return recurrence(e, op, node, "GRU", op.recurrent_bias, {e(op.hidden)},
                                    {{"linear_before_reset", op.reset_after}});
                }),
      rule<Lstm>(
          [](const Lstm &op) {
            return !op.coupled && is_plain_recurrence(op, "sigmoid tanh tanh");
          },
          [](Emitter &e, const Lstm &op, const Node &node) {
            return recurrence(e, op, node, "LSTM", {}, {e(op.hidden), e(op.cell), e(op.peepholes)});
          }),
  };
}

} // namespace

std::vector<Rule> layer_rules() {
  std::vector<Rule> rules = recurrent_rules();
  for (const Rule &more : {
           along_axis<Softmax>("Softmax"),
           along_axis<LogSoftmax>("LogSoftmax"),
           rule<Gemm>(is_plain_gemm, multiplied),
           rule<LayerNorm>(is_plain_layer_norm, layer_normalized),
           per_channel<BatchNorm>("BatchNormalization", 2),
           per_channel<InstanceNorm>("InstanceNormalization", 3),
           rule<Quantize>(
               [](const Quantize &op) {
                 return op.x.dtype() == DType::float32 && is_linear_quantization(op, op.dtype);
               },
               [](Emitter &e, const Quantize &op, auto &) {
                 return quantization(e, op, "QuantizeLinear", op.dtype, op.dtype);
               }),
           rule<Dequantize>(
               [](const Dequantize &op) { return is_linear_quantization(op, op.x.dtype()); },
               [](Emitter &e, const Dequantize &op, auto &) {
                 return quantization(e, op, "DequantizeLinear", op.x.dtype(), DType::float32);
               }),
       })
    rules.push_back(more);
  return rules;
}

} // namespace sartor::onnx_out
