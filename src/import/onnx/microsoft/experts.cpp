// Mixtures of experts, and their routers.
//
// Tokens are sorted by expert, and each expert has its own matmuls, with a row count that is known
// only at run time. An expert's weights are thus packed and stay compressed like any other layer's,
// and the weights of an expert without tokens are not read.
#include "import/onnx/microsoft/rules.h"

#include "support/integer.h"

namespace sartor::onnx::microsoft {
namespace {

/// A linear layer of all experts.
struct Projection {
  /// `given` is [experts, outputs, inputs]. Older models declare the last two sizes the other way
  /// round, for the same elements.
  Projection(const Tensor &given, const Tensor &given_bias, const Shape &shape)
      : weights(given.shape() == shape ? given : reshape(given, shape)),
        bias(given_bias ? ensure_shape(wide(given_bias), {shape[0], shape[1]}) : Tensor()) {}

  Tensor operator()(const Tensor &x, int64_t expert) const {
    Tensor y = matmul(x, transpose(wide(entry_of(weights, expert))));
    return bias ? y + entry_of(bias, expert) : y;
  }

  Tensor weights, bias;
};

/// Each token's experts and their weights, as [tokens, k].
struct Routing {
  Tensor experts, weights;
};

/// Of equal scores, the later expert is chosen.
Tensor best_experts(Node &n, const Tensor &scores) {
  expect_rank("router_probs", scores, 2);
  // The CPU kernels ignore it, and so give another model's results.
  expect_default(n, "use_sparse_mixer");
  int64_t k = n.has("k") ? at_least(n, "k", 1) : 1;
  return (scores.dim(1) - 1) - top_k(flip(scores, 1), k, 1)[1];
}

bool is_gated(Node &n) { return n.text("activation_type", "relu") == "swiglu"; }

Tensor expert_activation(Node &n, const Tensor &x) {
  std::string name = n.text("activation_type", "relu");
  expect_choice("activation_type", name, {"relu", "gelu", "silu", "identity", "swiglu"});
  expect_default(n, "swiglu_limit_after_activation");
  double alpha = n.real("activation_alpha", 1), beta = n.real("activation_beta", 0),
         limit = n.real("swiglu_limit", infinity);
  int64_t fusion = n.integer("swiglu_fusion", 0);
  if (name == "relu") return relu(x);
  if (name == "gelu") return gelu(x, "tanh");
  if (name == "silu") return silu(x);
  if (name == "identity") return x;
  if (fusion != 1) fail("swiglu_fusion must be 1, for interleaved gates, got ", fusion);
  Tensor gate = minimum(slice(x, {0}, {x.dim(1)}, {1}, {2}), limit);
  Tensor linear = clip(slice(x, {1}, {x.dim(1)}, {1}, {2}), -limit, limit) + beta;
  return gate * sigmoid(gate * alpha) * linear;
}

Tensor mix_experts(Node &n, const Routing &routing, const Projection &up, const Projection &down) {
  Tensor tokens = as_rows(wide(n.input(0)));
  n.require({Relation::equal, tokens.dim(0), routing.experts.dim(0),
             "router_probs must have {} rows, one for each token, got {}"});
  n.require({Relation::equal, up.weights.dim(0), n.input(1).dim(1),
             "router_probs must have {} columns, one for each expert, got {}"});
  int64_t experts = n.assume(up.weights.dim(0));
  Tensor choices = flatten_from(routing.experts, 0), order = argsort(choices);
  Tensor counts = sum(one_hot(choices, experts, -1, DType::int64), 0);
  Shape sizes = bind_sizes(counts);
  Tensor starts = cumsum(counts, 0, true);
  Tensor sorted_tokens = truncate_divide(order, routing.experts.dim(1));
  Tensors results;
  for (int64_t expert = 0; expert < experts; ++expert) {
    Tensor steps = iota(n.graph, sizes[expert]);
    Tensor rows = take(tokens, take(sorted_tokens, steps + entry_of(starts, expert), 0), 0);
    results.push_back(down(expert_activation(n, up(rows, expert)), expert));
  }
  Tensor places = scatter(order, order, iota(n.graph, order.dim(0)), 0);
  places = reshape(places, routing.experts.shape());
  Tensor outputs = take(concatenate(results, 0), places, 0);
  Tensor y = sum(outputs * expand_dims(routing.weights, 2), 1);
  return astype(reshape(y, n.input(0).shape()), n.input(0).dtype());
}

/// The shapes of both projections' weights, given how many weights one element of FC2 packs.
std::array<Shape, 2> projection_shapes(Node &n, const Tensor &second, int64_t per_element) {
  expect_rank("fc2_experts_weights", second, 3);
  Dim hidden = n.assume(n.input(0).dim(-1));
  if (hidden == 0) fail("the hidden size must be 1 or more, got 0");
  Dim inner = second.dim(1) * second.dim(2) * per_element / hidden;
  return {Shape{second.dim(0), inner * (is_gated(n) ? 2 : 1), hidden},
          Shape{second.dim(0), hidden, inner}};
}

Results float_experts(Node &n) {
  Tensor scores = wide(n.input(1)), experts = best_experts(n, scores);
  Tensor weights = n.flag("normalize_routing_weights")
                       ? softmax(take_along_axis(scores, experts, 1), 1)
                       : take_along_axis(softmax(scores, 1), experts, 1);
  auto [up_shape, down_shape] = projection_shapes(n, n.input(4), 1);
  Projection up(n.input(2), n.optional_input(3), up_shape);
  return mix_experts(n, {experts, weights}, up, {n.input(4), n.optional_input(5), down_shape});
}

int64_t weight_bits(Node &n, std::string_view name) {
  int64_t bits = n.integer(name, n.integer("expert_weight_bits", 4));
  expect_choice("the bits of the experts' weights", to_text(bits), {"2", "4", "8"});
  return bits;
}

/// The weights are input `first`, and the next inputs are their scales and the bias.
Projection quantized_projection(Node &n, size_t first, const Tensor &zeros, int64_t bits,
                                const Shape &shape) {
  Tensor quantized = unpack_bits(
      reshape(n.input(first), {shape[0], shape[1], shape[2] / (8 / bits)}), bits, shape[2]);
  Tensor scale = wide(n.input(first + 1));
  if (scale.dtype() != DType::float32 || (scale.rank() != 2 && scale.rank() != 3))
    fail("the experts' scales must be floats of rank 2 or 3, got ", n.input(first + 1).type());
  Tensor zero_point =
      zeros ? unpack_bits(zeros, bits, scale.dim(-1)) : default_zero_point(n.graph, bits);
  int64_t block = n.integer("block_size", 0);
  if (scale.rank() == 2) {
    block = n.assume(shape[2]);
    scale = expand_dims(scale, 2);
    if (zeros) zero_point = expand_dims(zero_point, 2);
  }
  return {dequantize(quantized, scale, zero_point, 2, block), n.optional_input(first + 2), shape};
}

Results quantized_experts(Node &n) {
  n.ignore("accuracy_level"); // It only permits lower precision.
  expect_choice("quant_type", n.text("quant_type", "int"), {"int"});
  expect_choice("weights_prepacked", to_text(n.integer("weights_prepacked", -1)), {"-1", "0"});
  Tensor scores = wide(n.input(1)), experts = best_experts(n, scores), weights;
  bool normalizes = n.flag("normalize_routing_weights");
  if (Tensor given = n.optional_input(14)) {
    weights = take_along_axis(ensure_shape(wide(given), scores.shape()), experts, 1);
    if (normalizes) weights = divide_no_nan(weights, sum(weights, 1, true));
  } else {
    // Unlike MoE, the kernel normalises these whatever the attribute says.
    weights = softmax(take_along_axis(scores, experts, 1), 1);
  }
  int64_t up_bits = weight_bits(n, "fc1_expert_weight_bits"),
          down_bits = weight_bits(n, "fc2_expert_weight_bits");
  n.ignore("fc3_expert_weight_bits"); // FC3 itself is refused.
  auto [up_shape, down_shape] = projection_shapes(n, n.input(5), 8 / down_bits);
  Projection up = quantized_projection(n, 2, n.optional_input(11), up_bits, up_shape);
  return mix_experts(n, {experts, weights}, up,
                     quantized_projection(n, 5, n.optional_input(12), down_bits, down_shape));
}

/// True at the `count` largest entries of each row.
Tensor is_among_largest(const Tensor &x, int64_t count) {
  Tensor none = broadcast_to(constant(graph_of(x), Array::scalar(false)), x.shape());
  return scatter_along_axis(none, top_k(x, count, 1)[1], Array::scalar(true), 1);
}

/// DeepSeek-V3's router, which picks groups of experts and then experts within them.
Results route_by_groups(Node &n) {
  Tensor logits = as_rows(wide(n.input(0)));
  if (Tensor projection = n.optional_input(2)) logits = matmul(logits, transpose(wide(projection)));
  Tensor weights = sigmoid(logits), scores = weights + ensure_shape(n.input(1), {logits.dim(1)});
  auto count = [&](std::string_view name, int64_t fallback) {
    return n.has(name) ? at_least(n, name, 1) : fallback;
  };
  int64_t k = at_least(n, "top_k", 1), groups = count("n_group", 1),
          chosen_groups = count("topk_group", 1), summed = count("group_topk", 2);
  double sentinel = n.real("router_sentinel", -10000);
  if (n.output_count() > 1) return Tensors{{}, scores, weights};

  Dim size = scores.dim(1) / groups;
  Tensor grouped = split_last_axis(scores, {groups, size});
  Tensor group_scores = sum(top_k(grouped, Dim::min(summed, size), 2)[0], 2);
  Tensor is_open = expand_dims(is_among_largest(group_scores, chosen_groups), 2);
  Tensor is_chosen =
      is_among_largest(reshape(where(is_open, grouped, -infinity), scores.shape()), k);
  return astype(where(is_chosen, log(maximum(weights, 1e-20)), sentinel), n.input(0).dtype());
}

} // namespace

std::vector<Rule> expert_rules() {
  return {
      {"com.microsoft.MoE", 1, float_experts},
      {"com.microsoft.MoEGroupRouter", 1, route_by_groups},
      {"com.microsoft.QMoE", 1, quantized_experts},
  };
}

} // namespace sartor::onnx::microsoft
