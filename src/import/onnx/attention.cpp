#include "import/onnx/rules.h"

#include <cmath>

namespace sartor::onnx {
namespace {

void expect_rank(std::string_view name, const Tensor &x, int64_t rank) {
  if (x.rank() != rank) fail(name, " must have rank ", rank, ", got ", x.type());
}

int64_t head_count(Node &n, std::string_view name) {
  auto heads = n.attribute<int64_t>(name);
  if (heads < 1) fail(name, " must be 1 or more, got ", heads);
  return heads;
}

/// From [batch, length, heads * depth] to [batch, length, heads, depth].
Tensor unpacked(const Tensor &x, int64_t heads) {
  expect_rank("a tensor of packed heads", x, 3);
  if (x.dim(2).is_constant() && x.dim(2) % heads != 0)
    fail("the last axis must be a multiple of the heads (", heads, "), got ", x.type());
  return reshape(x, {x.dim(0), x.dim(1), heads, x.dim(2) / heads});
}

Tensor swap_heads_and_length(const Tensor &x) { return transpose(x, {0, 2, 1, 3}); }
Tensor split_heads(const Tensor &x, int64_t heads) {
  return swap_heads_and_length(unpacked(x, heads));
}
Tensor join_heads(const Tensor &x) { return flatten_from(swap_heads_and_length(x), 2); }

/// An input as [batch, heads, length, depth], whichever form it has.
Tensor input_by_heads(Node &n, size_t index, std::string_view count) {
  Tensor x = n.input(index);
  if (n.input(0).rank() == 3) return split_heads(x, head_count(n, count));
  expect_rank(message("input ", index), x, 4);
  if (!n.has(count)) return x;
  int64_t heads = head_count(n, count);
  if (x.dim(1).is_constant() && x.dim(1) != heads)
    fail("input ", index, " must have ", heads, " heads, as ", count, " says, got ", x.type());
  return reshape(x, {x.dim(0), heads, x.dim(2), x.dim(3)});
}

/// Narrower types are computed in float32 anyway.
DType softmax_type(Node &n, DType data) {
  int64_t precision = n.integer("softmax_precision", 1);
  if (!contains(Ints{1, 10, 11, 16}, precision))
    fail("softmax_precision must be one of 1, 10, 11, 16, got ", precision);
  return precision == 11 ? DType::float64 : data;
}

/// From opset 24 on, a mask hides the keys that it does not reach.
Tensor attention_mask(Node &n, int64_t opset, const Dim &keys, DType working) {
  Tensor mask = n.optional_input(3);
  if (!mask) return {};
  bool adds = mask.dtype() != DType::boolean;
  if (adds) mask = astype(mask, working);
  if (opset < 24 || mask.rank() == 0 || mask.dim(-1) == keys) return mask;
  Shape after(mask.rank(), 0);
  after.back() = Dim::max(keys - mask.dim(-1), 0);
  Tensor hidden = scalar_like(mask, adds ? -std::numeric_limits<double>::infinity() : 0);
  return pad_constant(mask, hidden, Shape(mask.rank(), 0), after);
}

struct AttentionInputs {
  Tensor query, key, mask, offset, key_lengths;
  AttentionOptions options;

  Tensor scores(bool normalized) const {
    return attention_scores(query, key, mask, offset, key_lengths, options.causal, options.scale,
                            options.softcap, options.left_window, options.right_window, normalized);
  }

  /// To the op, a scale of 0 means the default.
  void read_scale(Node &n) {
    options.scale = n.real("scale", 0);
    if (n.has("scale") && options.scale == 0) query = query * 0;
  }
};

/// The scores after the product (0), the cap (1), the mask (2) or the softmax (3).
Tensor scores_at_stage(const AttentionInputs &inputs, int64_t stage) {
  if (stage >= 2) return inputs.scores(stage == 3);
  AttentionOptions options{.scale = inputs.options.scale,
                           .softcap = stage == 1 ? inputs.options.softcap : 0};
  return AttentionInputs{inputs.query, inputs.key, {}, {}, {}, options}.scores(false);
}

template <int64_t opset>
Results attend(Node &n) {
  Tensor query = input_by_heads(n, 0, "q_num_heads");
  Tensor key = input_by_heads(n, 1, "kv_num_heads");
  Tensor value = input_by_heads(n, 2, "kv_num_heads");
  DType working = softmax_type(n, query.dtype());
  AttentionInputs in;
  in.query = astype(query, working);
  if (opset >= 24) in.key_lengths = n.optional_input(6);
  if (n.optional_input(4) || n.optional_input(5)) {
    if (in.key_lengths) fail("expected either a past or nonpad_kv_seqlen, got both");
    key = concatenate({n.input(4), key}, 2);
    value = concatenate({n.input(5), value}, 2);
    in.offset = sizes(n.graph, {n.input(4).dim(2)});
  } else if (in.key_lengths) {
    in.offset = in.key_lengths - query.dim(2);
  }
  in.key = astype(key, working);
  in.mask = attention_mask(n, opset, key.dim(2), working);
  in.read_scale(n);
  in.options.causal = n.flag("is_causal");
  in.options.softcap = std::max(n.real("softcap", 0), 0.0);
  if (opset >= 25) {
    in.options.left_window = n.integer("left_window_size", -1);
    in.options.right_window = n.integer("right_window_size", -1);
  }
  int64_t stage = n.integer("qk_matmul_output_mode", 0);
  if (stage < 0 || stage > 3) fail("qk_matmul_output_mode must be 0 to 3, got ", stage);

  Tensor y = attention(in.query, in.key, astype(value, working), in.mask, in.offset, in.key_lengths,
                       in.options);
  y = astype(n.input(0).rank() == 3 ? join_heads(y) : y, query.dtype());
  if (n.output_count() < 4) return std::vector{y, key, value};
  return std::vector{y, key, value, astype(scores_at_stage(in, stage), query.dtype())};
}

Results rotate(Node &n) {
  Tensor input = n.input(0);
  bool is_packed = input.rank() == 3;
  n.ignore("num_heads"); // At rank 4 the shape says it, and exporters write 0.
  Tensor x = is_packed ? unpacked(input, head_count(n, "num_heads")) : input;
  expect_rank("X", x, 4);
  int64_t turned = n.integer("rotary_embedding_dim", 0);
  if (turned < 0 || turned % 2 != 0)
    fail("rotary_embedding_dim must be even, and 0 or more, got ", turned);
  Dim count = (turned > 0 ? turned : x.dim(3)) / 2;
  Tensor positions = n.optional_input(3);
  if (positions) expect_rank("position_ids", positions, 2);

  auto angles = [&](size_t index) {
    Tensor cache = n.input(index);
    expect_rank(message("input ", index), cache, positions ? 2 : 3);
    if (cache.dim(-1).is_constant() && count.is_constant() && cache.dim(-1) != count)
      fail("input ", index, " must hold ", count, " angles for each position, got ", cache.type());
    if (positions) cache = take(cache, positions, 0);
    return expand_dims(reshape(cache, {cache.dim(0), cache.dim(1), count}), is_packed ? 2 : 1);
  };
  Tensor cosines = angles(1);
  return reshape(rotary_embedding(x, cosines, angles(2), n.flag("interleaved")), input.shape());
}

} // namespace

std::vector<Rule> attention_rules() {
  return {
      {"Attention", 23, attend<23>},
      {"Attention", 24, attend<24>},
      {"Attention", 25, attend<25>},
      {"RotaryEmbedding", 23, rotate},
  };
}

} // namespace sartor::onnx
