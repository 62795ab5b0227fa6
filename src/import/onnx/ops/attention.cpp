#include "import/onnx/heads.h"

#include <cmath>

namespace sartor::onnx {
namespace {

/// An input as [batch, heads, length, depth], whichever form it has.
Tensor input_by_heads(Node &n, size_t index, std::string_view count) {
  Tensor x = n.input(index);
  if (n.input(0).rank() == 3) return split_heads(x, head_count(n, count));
  expect_rank(message("input ", index), x, 4);
  if (n.has(count))
    n.require({Relation::equal, head_count(n, count), x.dim(1),
               message("input ", index, " must have {} heads, as ", count, " says, got {}")});
  return x;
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
  return pad_ends(mask, hidden, Shape(mask.rank(), 0), after);
}

struct AttentionInputs {
  Tensor query, key, mask, offset, key_lengths;
  AttentionOptions options;

  Tensor scores(bool normalized) const {
    return attention_scores(query, key, mask, offset, key_lengths,
                            {options.causal, options.scale, options.softcap, options.left_window,
                             options.right_window, normalized});
  }

  /// In Sartor's op, a scale of 0 means the default.
  void read_scale(Node &n) {
    options.scale = n.real("scale", 0);
    if (n.has("scale") && options.scale == 0) query = query * 0;
  }
};

/// The scores after the QK matmul (0), the soft cap (1), the mask (2) or the softmax (3).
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

/// `x` after the subgraph of that name, if there is one.
Tensor modified(Node &n, std::string_view name, const Tensor &x) {
  if (!n.has(name)) return x;
  std::vector<Tensor> results = n.subgraph(name, {x});
  if (results.size() != 1 || results[0].dtype() != x.dtype() || results[0].rank() != x.rank())
    fail(name, " must give ", x.type(), ", got ", types_of(results));
  return conform_to(results[0], x.shape());
}

Results attend_flexibly(Node &n) {
  AttentionInputs in;
  in.query = n.input(0);
  in.key = n.input(1);
  expect_rank("Q", in.query, 4);
  in.read_scale(n);
  DType data = in.query.dtype();
  DType working = element_type(n.integer("softmax_precision", data == DType::float64 ? 11 : 1));
  Tensor scores = modified(n, "score_mod", astype(in.scores(false), working));
  Tensor weights = modified(n, "prob_mod", softmax(scores, -1));
  return astype(mix_values(weights, astype(n.input(2), working)), data);
}

template <int64_t opset>
Results attend_linearly(Node &n) {
  auto heads_of = [&](size_t index, int64_t heads) {
    return split_heads(astype(n.input(index), DType::float32), heads);
  };
  int64_t heads = head_count(n, "kv_num_heads");
  Tensor query = heads_of(0, head_count(n, "q_num_heads"));
  Tensor key = heads_of(1, heads);
  if (int64_t value_heads = opset >= 29 ? n.integer("v_num_heads", 0) : 0; value_heads != 0) {
    if (value_heads < 0 || value_heads % heads != 0 || query.dim(1) != heads)
      fail("v_num_heads must be 0, or a multiple of equal query and key heads (", query.dim(1),
           " and ", heads, "), got ", value_heads);
    query = repeat_heads(query, value_heads / heads);
    key = repeat_heads(key, value_heads / heads);
    heads = value_heads;
  }
  return linear_attention_of(n, query, key, heads, opset >= 29 && n.output_count() > 2);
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
    n.require({Relation::equal, count, cache.dim(-1),
               message("input ", index, " must hold {} angles for each position, got {}")});
    return expand_dims(positions ? take(cache, positions, 0) : cache, is_packed ? 2 : 1);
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
      {"LinearAttention", 27, attend_linearly<27>},
      {"LinearAttention", 29, attend_linearly<29>},
      {"RotaryEmbedding", 23, rotate},
      {"ai.onnx.preview.FlexAttention", 1, attend_flexibly},
  };
}

} // namespace sartor::onnx
