// The recurrent layers of hybrid decoders: linear attention, and the causal convolution before it.
#include "import/onnx/microsoft/rules.h"

namespace sartor::onnx::microsoft {
namespace {

Results causal_conv(Node &n) {
  for (const char *name : {"state_window", "state_update_capacity", "state_length",
                           "input_channel_offset", "input_channels"})
    expect_default(n, name);
  expect_default(n, "ndim", 1);
  expect_default(n, "state_channels_last", -1);
  Tensor x = n.input(0), past = n.optional_input(3);
  if (!n.flag("channels_last")) return causal_conv_of(n, x, past, n.optional_input(2));
  // The channels may span several axes.
  if (x.rank() < 3) fail("the input must have rank 3 or more, got ", x.type());
  auto channels_first = [](const Tensor &t) {
    return t ? transpose_matrices(flatten_from(t, 2)) : t;
  };
  Tensor data = channels_first(x);
  Tensors results = causal_conv_of(n, data, channels_first(past), n.optional_input(2));
  for (Tensor &y : results)
    y = reshape(transpose_matrices(y),
                joined(Shape{y.dim(0), y.dim(2)}, sublist(x.shape(), 2, x.rank())));
  return results;
}

Results ragged_causal_conv(Node &n) {
  for (const char *name : {"state_update_capacity", "delta_offset"}) expect_default(n, name);
  expect_default(n, "group_size", 1);
  expect_rank("the input", n.input(0), 2);
  RaggedBatch batch(n, n.input(2), n.input(0).dim(0));
  Tensor x = transpose_matrices(batch.padded(n.input(0))), past = n.input(4);
  Tensor y = causal_conv_of(n, x, past, n.optional_input(3))[0];
  Tensor samples = transpose_matrices(concatenate({past, x}, 2));
  return Tensors{batch.packed(transpose_matrices(y)),
                 transpose_matrices(window_from(samples, batch.lengths, past.dim(2)))};
}

/// Repeats the heads of [batch, heads, length, depth], if it has fewer than `heads`.
Tensor with_heads(Node &n, std::string_view name, const Tensor &x, int64_t heads) {
  int64_t own = n.assume(x.dim(1));
  if (own >= heads) return x;
  if (own == 0 || heads % own != 0)
    fail("the heads of ", name, " (", own, ") must divide those of the value (", heads, ")");
  return repeat_heads(x, heads / own);
}

/// Unlike in ONNX's op, the query and the key may each have fewer heads than the value.
Results packed_linear_attention(Node &n) {
  expect_default(n, "state_window");
  int64_t heads = head_count(n, "kv_num_heads");
  Tensor query = split_heads(astype(n.input(0), DType::float32), head_count(n, "q_num_heads"));
  int64_t key_heads = n.assume(n.input(1).dim(-1) / Dim::max(query.dim(3), 1));
  Tensor key = split_heads(astype(n.input(1), DType::float32), std::max<int64_t>(key_heads, 1));
  query = with_heads(n, "the query", query, heads);
  return linear_attention_of(n, query, with_heads(n, "the key", key, heads), heads, false);
}

Results linear_attention_gates(Node &n) {
  DType dtype = n.input(0).dtype();
  Tensor decay = astype(softplus(wide(n.input(0)) + n.input(1)) * n.input(2), dtype);
  return Tensors{decay, n.optional_input(3) ? sigmoid(n.input(3)) : Tensor()};
}

/// GatedDeltaNet's query, key and value in float32, as [tokens..., heads, depth].
Tensors delta_heads(Node &n) {
  Tensors heads{wide(n.input(0))};
  if (n.optional_input(1) || n.optional_input(2)) {
    heads = {heads[0], wide(n.input(1)), wide(n.input(2))};
  } else {
    Tensor state = n.input(6);
    expect_rank("initial_state", state, 4);
    Dim values = state.dim(1) * state.dim(2), keys = (heads[0].dim(-1) - values) / 2;
    heads = split(heads[0], 0, -1, {keys, keys, values});
    for (size_t i : {0, 1})
      heads[i] = split_last_axis(heads[i], {keys / state.dim(3), state.dim(3)});
    heads[2] = split_last_axis(heads[2], {state.dim(1), state.dim(2)});
  }
  if (heads[0].rank() != 3 && heads[0].rank() != 4)
    fail("the query must have rank 3 or 4, got ", heads[0].type());
  for (size_t i = 0; n.flag("qk_l2_norm") && i < 2; ++i)
    heads[i] = heads[i] * rsqrt(sum(square(heads[i]), -1, true) + 1e-12);
  return heads;
}

/// The logarithm of the decay, as [tokens..., heads, 1 or key depth], or none.
Tensor delta_decay(Node &n, int64_t rank) {
  std::string activation = n.text("gate_activation", "none");
  expect_choice("gate_activation", activation, {"none", "softplus", "qwen", "sigmoid", "kda"});
  double lower_bound = n.real("gate_lower_bound", -5);
  Tensor decay = update_rule_input(n, 4, "decay", "gated");
  if (decay && decay.rank() < rank) decay = expand_dims(decay, -1);
  if (!decay || activation == "none") return decay;
  Tensor rate = exp(reshape(n.input(7), {decay.dim(-2), 1}));
  Tensor x = decay + reshape(n.input(8), {decay.dim(-2), -1});
  if (activation == "sigmoid" || activation == "kda") return sigmoid(rate * x) * lower_bound;
  return -(rate * softplus(x));
}

/// The tokens are [batch, length], or concatenated sequences on one axis. The state is transposed.
Results gated_delta_net(Node &n) {
  expect_default(n, "state_update_capacity");
  n.ignore("chunk_size"); // A hint for speed.
  Tensors operands = delta_heads(n);
  Shape output_shape = operands[2].shape();
  int64_t rank = operands[0].rank();
  operands.push_back(delta_decay(n, rank));
  std::string activation = n.text("beta_activation", "none");
  expect_choice("beta_activation", activation, {"none", "sigmoid"});
  Tensor beta = update_rule_input(n, 5, "beta", "delta"), state = n.optional_input(6);
  operands.push_back(beta ? expand_dims(activation == "none" ? beta : sigmoid(beta), -1) : beta);

  // Padding has zeros for keys and for the decay's logarithm, so it leaves the state as it is.
  std::optional<RaggedBatch> ragged;
  if (rank == 3 && n.optional_input(3)) ragged.emplace(n, n.input(3), output_shape[0]);
  for (Tensor &x : operands) {
    if (!x) continue;
    expect_rank("each of query, key, value, decay and beta, with its depth,", x, rank);
    if (ragged) {
      x = ragged->padded(x);
    } else if (rank == 3) {
      const Dim &batch = n.input(6).dim(0);
      x = reshape(x, {batch, x.dim(0) / Dim::max(batch, 1), x.dim(1), x.dim(2)});
    }
    x = swap_heads_and_length(x);
  }
  int64_t heads = n.assume(operands[2].dim(1));
  Tensor query = with_heads(n, "the query", operands[0], heads),
         key = with_heads(n, "the key", operands[1], heads);
  Tensors results =
      linear_attention(query, key, operands[2], state ? transpose_matrices(state) : state,
                       operands[3], operands[4], n.real("scale", 0));
  Tensor y = swap_heads_and_length(results[0]);
  y = astype(reshape(ragged ? ragged->packed(y) : y, output_shape), n.input(0).dtype());
  return Tensors{y, transpose_matrices(results[1])};
}

} // namespace

std::vector<Rule> linear_attention_rules() {
  return {
      {"com.microsoft.CausalConvWithState", 1, causal_conv},
      {"com.microsoft.GatedDeltaNet", 1, gated_delta_net},
      {"com.microsoft.LinearAttention", 1, packed_linear_attention},
      {"com.microsoft.LinearAttentionGate", 1, linear_attention_gates},
      {"com.microsoft.VarlenCausalConvWithState", 1, ragged_causal_conv},
  };
}

} // namespace sartor::onnx::microsoft
