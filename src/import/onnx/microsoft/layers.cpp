// The norms, activations and matmuls that ONNX Runtime's optimiser fuses.
#include "import/onnx/microsoft/rules.h"

namespace sartor::onnx::microsoft {
namespace {

constexpr float usual_epsilon = 1e-12F;

/// `x` plus an optional input, which must broadcast to the shape of `x`.
Tensor plus_input(Node &n, const Tensor &x, size_t index) {
  Tensor term = wide(n.optional_input(index));
  return term ? conform_to(x + term, x.shape()) : x;
}

template <bool is_centred>
Results skip_norm(Node &n) {
  double epsilon = n.real("epsilon", usual_epsilon);
  Tensor sum = plus_input(n, wide(n.input(0)), is_centred ? 4 : 3);
  n.input(1);
  sum = plus_input(n, sum, 1);
  Tensor scale = wide(n.input(2));
  Tensor y = is_centred ? layer_norm(sum, scale, wide(n.optional_input(3)), -1, epsilon)
                        : rms_norm(sum, scale, -1, epsilon);
  Tensor centre = is_centred
                      ? mean(sum, -1, true)
                      : broadcast_to(scalar_like(sum, 0),
                                     joined(sublist(sum.shape(), 0, sum.rank() - 1), Shape{1}));
  Tensor inverse = rsqrt(mean(square(sum - centre), -1, true) + epsilon);
  return std::vector{astype(y, n.input(0).dtype()), centre, inverse,
                     astype(sum, n.input(0).dtype())};
}

Results simplified_norm(Node &n) {
  n.ignore("stash_type"); // No type is narrower than float32 here.
  Tensor x = wide(n.input(0));
  int64_t axis = normalize_axis(n.integer("axis", -1), x.rank());
  double epsilon = n.real("epsilon", 1e-5F);
  Tensor y = astype(rms_norm(x, astype(n.input(1), x.dtype()), axis, epsilon), n.input(1).dtype());
  return std::vector{y, rsqrt(mean(square(x), axis_range(axis, x.rank()), true) + epsilon)};
}

/// `tables` are those of words, positions and segments, and then the norm's scale and bias.
std::vector<Tensor> normed_embeddings(Node &n, const std::array<Tensor, 5> &tables,
                                      const Tensor &positions) {
  Tensor words = n.input(0), mask = n.optional_input(7);
  expect_rank("input_ids", words, 2);
  Tensor sum = wide(take(tables[0], words, 0));
  sum = sum + wide(take(tables[1], positions ? positions : iota(n.graph, words.dim(1)), 0));
  if (n.optional_input(1) || tables[2]) {
    n.input(4);
    sum = sum + wide(take(tables[2], n.input(1), 0));
  }
  std::array parameters{wide(tables[3]), wide(tables[4])};
  Tensor y = layer_norm(sum, parameters[0], parameters[1], -1, n.real("epsilon", usual_epsilon));
  Tensor lengths = mask
                       ? sartor::sum(astype(equal(mask, 1), DType::int32), 1)
                       : broadcast_to(constant(n.graph, Array::scalar(int32_t{0})), {words.dim(0)});
  return {astype(y, tables[0].dtype()), astype(lengths, DType::int32),
          astype(sum, tables[0].dtype())};
}

Results embedding_norm(Node &n) {
  n.ignore("mask_index_type"); // It only says whether that output is used.
  return normed_embeddings(n, {n.input(2), n.input(3), n.optional_input(4), n.input(5), n.input(6)},
                           n.optional_input(8));
}

Results quantized_embedding_norm(Node &n) {
  std::array<Tensor, 5> tables;
  for (size_t i = 0; i < tables.size(); ++i)
    if (i != 2 || n.optional_input(4))
      tables[i] = dequantize(n.input(2 + i), n.input(8 + i), n.input(13 + i));
  return sublist(normed_embeddings(n, tables, {}), 0, 2);
}

template <bool is_fast>
Results biased_gelu(Node &n) {
  return astype(gelu(plus_input(n, wide(n.input(0)), 1), is_fast ? "tanh" : "none"),
                n.input(0).dtype());
}

Results quick_gelu(Node &n) {
  Tensor x = wide(n.input(0));
  return astype(x * sigmoid(x * n.real("alpha", 1.702F)), n.input(0).dtype());
}

Results fused_matmul(Node &n) {
  auto operand = [&](size_t index, std::string_view moves_batch) {
    Tensor x = n.input(index);
    if (!n.flag(moves_batch)) return x;
    if (x.rank() < 3) fail(moves_batch, " needs rank 3 or more, got ", x.type());
    return transpose(x, joined(axis_range(1, x.rank() - 1), Ints{0, x.rank() - 1}));
  };
  Tensor a = operand(0, "transBatchA");
  return gemm(a, operand(1, "transBatchB"), {},
              {n.real("alpha", 1), 1, n.flag("transA"), n.flag("transB")});
}

/// Applies the ONNX op that the attribute `activation` names, with its attributes in order.
Tensor fused_activation(Node &n, const Tensor &x, const std::vector<double> &given) {
  std::string name = n.text("activation", "");
  auto parameter = [&](size_t index) {
    if (index >= given.size())
      fail("the activation ", name, " needs ", index + 1, " parameters or more, got ",
           given.size());
    return given[index];
  };
  expect_choice("activation", name.empty() ? "Relu" : name,
                {"Relu", "Tanh", "Sigmoid", "Softplus", "Softsign", "HardSwish", "LeakyRelu", "Elu",
                 "Celu", "Selu", "ThresholdedRelu", "Clip", "HardSigmoid", "ScaledTanh",
                 "ParametricSoftplus"});
  if (name.empty()) return x;
  if (name == "Relu") return relu(x);
  if (name == "Tanh") return tanh(x);
  if (name == "Sigmoid") return sigmoid(x);
  if (name == "Softplus") return softplus(x);
  if (name == "Softsign") return softsign(x);
  if (name == "HardSwish") return hard_swish(x);
  double alpha = parameter(0);
  if (name == "LeakyRelu") return leaky_relu(x, alpha);
  if (name == "Elu") return elu(x, alpha);
  if (name == "Celu") return elu(x / alpha) * alpha;
  if (name == "ThresholdedRelu") return thresholded_relu(x, alpha);
  double second = parameter(1);
  if (name == "Selu") return elu(x, alpha) * second;
  if (name == "Clip") return clip(x, alpha, second);
  if (name == "HardSigmoid") return hard_sigmoid(x, alpha, second);
  return name == "ScaledTanh" ? scaled_tanh(x, alpha, second)
                              : parametric_softplus(x, alpha, second);
}

Results fused_conv(Node &n) {
  Tensor y = plus_input(n, wide(as_standard_op(n, "Conv", 11).tensors[0]), 3);
  std::vector<double> parameters;
  if (n.has("activation_params"))
    parameters = n.attribute<std::vector<double>>("activation_params");
  return astype(fused_activation(n, y, parameters), n.input(0).dtype());
}

Results fused_gemm(Node &n) {
  // Selu's second parameter is gamma, and that of the others is beta.
  bool has_gamma = n.text("activation", "") == "Selu";
  std::vector<double> parameters;
  for (const char *name :
       {"activation_alpha", has_gamma ? "activation_gamma" : "activation_beta"}) {
    if (!n.has(name)) break;
    parameters.push_back(n.attribute<double>(name));
  }
  for (const char *name : {"activation_beta", "activation_gamma"}) n.ignore(name);
  return fused_activation(n, as_standard_op(n, "Gemm", 13).tensors[0], parameters);
}

/// One vector for each word: the maximum over the windows of its characters. Id 0 is padding.
Results word_embeddings(Node &n) {
  Tensor ids = n.input(0), filters = n.input(1);
  expect_rank("Sequence", ids, 2);
  expect_rank("W", filters, 4);
  for (auto [name, axis] :
       {std::pair{"embedding_size", 0}, {"conv_window_size", 2}, {"char_embedding_size", 3}})
    if (int64_t size = n.integer(name, -1); size != -1)
      n.require({Relation::equal, filters.dim(axis), size,
                 message(name, " must be {}, as in W, got {}")});
  Tensor characters = expand_dims(take(n.input(3), ids, 0), 1);
  Tensor responses = squeeze(conv(characters, filters, n.input(2)), 3);
  Tensor lengths = sum(astype(greater(ids, 0), DType::int64), 1, true);
  Tensor last_window = expand_dims(relu(lengths - filters.dim(2)), 2);
  Tensor is_within = less_equal(positions_along(responses, 2), last_window);
  Tensor y = tanh(max(where(is_within, responses, -infinity), 2));
  return where(greater(columns_of(ids, 0, 1), 0), y, 0);
}

} // namespace

std::vector<Rule> layer_rules() {
  return {
      // ONNX Runtime has this one in the default domain.
      {"SimplifiedLayerNormalization", 1, simplified_norm},
      {"com.microsoft.BiasGelu", 1, biased_gelu<false>},
      {"com.microsoft.EmbedLayerNormalization", 1, embedding_norm},
      {"com.microsoft.FastGelu", 1, biased_gelu<true>},
      {"com.microsoft.FusedConv", 1, fused_conv},
      {"com.microsoft.FusedGemm", 1, fused_gemm},
      {"com.microsoft.FusedMatMul", 1, fused_matmul},
      {"com.microsoft.Gelu", 1, [](Node &n) -> Results { return gelu(n.input(0)); }},
      {"com.microsoft.QEmbedLayerNormalization", 1, quantized_embedding_norm},
      {"com.microsoft.QuickGelu", 1, quick_gelu},
      {"com.microsoft.SkipLayerNormalization", 1, skip_norm<true>},
      {"com.microsoft.SkipSimplifiedLayerNormalization", 1, skip_norm<false>},
      {"com.microsoft.TransposeMatMul", 1, fused_matmul},
      {"com.microsoft.WordConvEmbedding", 1, word_embeddings},
  };
}

} // namespace sartor::onnx::microsoft
