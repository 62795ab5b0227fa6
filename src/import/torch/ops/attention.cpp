// Scaled dot-product attention, and the fused layers of `torch.nn.Transformer`.
#include "import/torch/rules.h"

namespace sartor::torch {
namespace {

/// Operands as Sartor's ops take them: with an axis for the heads, and the same batch axes.
struct AttentionCall {
  explicit AttentionCall(Call &n) : is_causal(n.flag("is_causal")), scale(n.real("scale", 0)) {
    n.ignore({"enable_gqa"});
    DType dtype = n.result_type();
    Tensors operands{n.converted("query", dtype), n.converted("key", dtype),
                     n.converted("value", dtype)};
    Shape batch;
    for (Tensor &x : operands) {
      rank = std::max(rank, x.rank());
      if (x.rank() < 3) x = expand_dims(x, 0);
      batch = broadcast_shapes(batch, sublist(x.shape(), 0, x.rank() - 3));
    }
    Dim key_heads = broadcast_shapes({operands[1].dim(-3)}, {operands[2].dim(-3)})[0];
    auto expanded = [&](const Tensor &x, const Dim &heads) {
      Shape shape = joined(batch, Shape{heads, x.dim(-2), x.dim(-1)});
      return shape == x.shape() ? x : broadcast_to(x, shape);
    };
    query = expanded(operands[0], operands[0].dim(-3) == 1 ? key_heads : operands[0].dim(-3));
    key = expanded(operands[1], key_heads);
    value = expanded(operands[2], key_heads);
    // To Sartor, a scale of 0 is the default one.
    if (n.has("scale") && scale == 0) query = query * 0;
    mask = n.optional_input("attn_mask");
    if (mask && is_float(mask.dtype())) mask = with_dtype(mask, dtype);
  }

  Tensor scores(bool is_normalized) const {
    return attention_scores(query, key, mask, {}, {},
                            {.causal = is_causal, .scale = scale, .normalized = is_normalized});
  }
  Tensor in_given_rank(const Tensor &x) const { return rank < 3 ? squeeze(x, 0) : x; }

  bool is_causal;
  double scale;
  int64_t rank = 0;
  Tensor query, key, value, mask;
};

/// Gives the result, and the weights if they are needed or dropout forms them anyway.
Tensors attended(Call &n, const AttentionCall &call, bool needs_weights) {
  double rate = n.real("dropout_p", 0);
  if (rate == 0 && !needs_weights)
    return {call.in_given_rank(attention(call.query, call.key, call.value, call.mask, {}, {},
                                         {.causal = call.is_causal, .scale = call.scale}))};
  Tensor weights = dropped_out(n, call.scores(true), rate);
  return {call.in_given_rank(mix_values(weights, call.value)), call.in_given_rank(weights)};
}

Results import_attention(Call &n) { return attended(n, AttentionCall(n), n.needs(1)); }

/// The second result is the logsumexp of each query's scores, or 0 where it sees no key.
Results import_flash_attention(Call &n) {
  AttentionCall call(n);
  Tensor y = attended(n, call, false)[0];
  if (!n.needs(1)) return y;
  call.query = with_dtype(call.query, n.result_type(1));
  call.key = with_dtype(call.key, n.result_type(1));
  if (call.mask && is_float(call.mask.dtype())) call.mask = with_dtype(call.mask, n.result_type(1));
  Tensor total = logsumexp(call.scores(false), -1);
  return Tensors{y, where(equal(total, -INFINITY), 0, total)};
}

Tensor dense_layer(const Tensor &x, const Tensor &weight, const Tensor &bias) {
  return gemm(x, weight, bias, {.transpose_b = true});
}

/// Projects [batch, length, width] into heads, attends, and projects back. Also gives the weights,
/// if they are needed.
Tensors multi_head_attended(Call &n, Tensors inputs, const Dim &heads, bool needs_weights) {
  constexpr int64_t key_padding_mask = 1;
  Dim width = n.size("embed_dim");
  Tensors weights = split(n.input("qkv_weight"), 3), biases = split(n.input("qkv_bias"), 3);
  for (size_t i = 0; i < inputs.size(); ++i) {
    Tensor x = dense_layer(inputs[i], weights[i], biases[i]);
    inputs[i] = transpose(reshape(x, {x.dim(0), x.dim(1), heads, width / heads}), {0, 2, 1, 3});
  }
  // These ops hide a key wherever the mask is not 0, even if it holds floats.
  Tensor is_seen = n.has("mask") ? logical_not(n.converted("mask", DType::boolean)) : Tensor();
  if (n.integer("mask_type", 0) == key_padding_mask && is_seen && is_seen.rank() == 2)
    is_seen = expand_dims(is_seen, {1, 2});
  Tensor y =
      flatten(transpose(attention(inputs[0], inputs[1], inputs[2], is_seen), {0, 2, 1, 3}), 2);
  y = dense_layer(y, n.input("proj_weight"), n.input("proj_bias"));
  return {y, needs_weights
                 ? attention_scores(inputs[0], inputs[1], is_seen, {}, {}, {.normalized = true})
                 : Tensor()};
}

Results import_multi_head_attention(Call &n) {
  bool needs_weights = n.flag("need_weights", true),
       averages = n.flag("average_attn_weights", true);
  Tensors results = multi_head_attended(n, {n.input("query"), n.input("key"), n.input("value")},
                                        n.size("num_head"), needs_weights && n.needs(1));
  if (results[1] && averages) results[1] = mean(results[1], 1);
  return results;
}

Results import_encoder_layer(Call &n) {
  auto parameter = [&](const char *name, int index) { return n.input(message(name, index)); };
  auto residual = [&](const Tensor &x, int index, const auto &block) {
    auto normalized = [&](const Tensor &y) {
      return layer_norm(y, parameter("norm_weight_", index), parameter("norm_bias_", index), -1,
                        n.real("eps"));
    };
    return n.flag("norm_first") ? x + block(normalized(x)) : normalized(x + block(x));
  };
  Tensor attended_source = residual(n.input("src"), 1, [&](const Tensor &x) {
    return multi_head_attended(n, {x, x, x}, n.size("num_heads"), false)[0];
  });
  return residual(attended_source, 2, [&](const Tensor &x) {
    Tensor hidden = dense_layer(x, parameter("ffn_weight_", 1), parameter("ffn_bias_", 1));
    return dense_layer(n.flag("use_gelu") ? gelu(hidden) : relu(hidden),
                       parameter("ffn_weight_", 2), parameter("ffn_bias_", 2));
  });
}

} // namespace

std::vector<Rule> attention_rules() {
  return {
      {"aten._native_multi_head_attention", import_multi_head_attention},
      {"aten._scaled_dot_product_attention_math", import_attention},
      {"aten._scaled_dot_product_flash_attention_for_cpu", import_flash_attention},
      {"aten._transformer_encoder_layer_fwd", import_encoder_layer},
      {"aten.scaled_dot_product_attention", import_attention},
  };
}

} // namespace sartor::torch
