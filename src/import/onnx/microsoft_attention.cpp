// ONNX Runtime's attention ops, as its CPU kernels compute them.
#include "import/onnx/heads.h"

namespace sartor::onnx {
namespace {

using Tensors = std::vector<Tensor>;

/// For an attribute of which only the default is supported.
void expect_zero(Node &n, std::string_view name) {
  expect_choice(name, to_text(n.integer(name, 0)), {"0"});
}

Tensor columns_of(const Tensor &x, const Dim &first, const Dim &count) {
  return slice(x, {first}, {first + count}, {-1});
}

/// Whether each key is seen, in a shape that broadcasts to the scores. From lengths, from ends and
/// then starts, or from flags.
Tensor seen_keys(const Tensor &mask, const Dim &batch, const Dim &keys) {
  if (mask.rank() == 2) return expand_dims(greater(mask, 0), {1, 2});
  if (mask.rank() == 3) return expand_dims(greater(mask, 0), 1);
  expect_rank("a mask of lengths", mask, 1);
  Graph graph = graph_of(mask);
  Dim missing = Dim::min(2 * batch - mask.dim(0), batch);
  add_check(graph, {Relation::equal, mask.dim(0),
                    Dim::min(Dim::max(mask.dim(0) / Dim::max(batch, 1), 1), 2) * batch,
                    "a mask of lengths ({}) must have one or two for each sequence, such as {}"});
  // Starts that are left out are 0.
  Tensor bounds =
      reshape(pad_ends(astype(mask, DType::int64), 0, {0}, {missing}), {2, batch, 1, 1, 1});
  Tensor places = iota(graph, keys),
         is_before_end = less(places, take(bounds, Array::scalar(0), 0));
  return logical_and(is_before_end, less_equal(take(bounds, Array::scalar(1), 0), places));
}

/// For Attention and MultiHeadAttention. The last `query.dim(2)` keys are new if there is a `past`.
Tensor masked_attention(Node &n, const Tensors &heads, const Tensor &mask, Tensor bias,
                        const Dim &past) {
  const Tensor &query = heads[0];
  double hidden = n.real("mask_filter_value", -10000);
  if (mask) {
    Tensor filter =
        where(seen_keys(mask, query.dim(0), heads[1].dim(2)), scalar_like(query, 0), hidden);
    bias = bias ? bias + filter : filter;
  }
  bool is_causal = n.flag("unidirectional");
  Tensor offset = is_causal && past != 0 ? sizes(n.graph, {past}) : Tensor();
  return join_heads(
      attention(query, heads[1], heads[2], bias, offset, {}, {is_causal, n.real("scale", 0)}));
}

/// From the query, the key and the value side by side.
Results self_attention(Node &n, const Tensor &projected, const Tensor &mask, const Tensor &past,
                       const Tensor &bias) {
  for (const char *name : {"do_rotary", "past_present_share_buffer", "rotary_embedding_dim"})
    expect_zero(n, name);
  expect_rank("the input", projected, 3);
  Shape widths = n.has("qkv_hidden_sizes") ? to_shape(n.list("qkv_hidden_sizes"))
                                           : Shape(3, projected.dim(2) / 3);
  expect_length("qkv_hidden_sizes", widths, 3);
  Tensors heads = split(projected, 0, -1, widths);
  for (Tensor &part : heads) part = split_heads(part, head_count(n, "num_heads"));
  if (past) {
    expect_rank("past", past, 5);
    Tensors before = split(past, 2);
    for (size_t i : {0, 1}) heads[i + 1] = concatenate({squeeze(before[i], 0), heads[i + 1]}, 2);
  }
  Tensor y = masked_attention(n, heads, mask, bias, past ? past.dim(3) : 0);
  if (n.output_count() < 2) return y;
  return Tensors{y, stack({heads[1], heads[2]})};
}

Results projected_attention(Node &n) {
  Tensor projected = gemm(n.input(0), n.input(1), n.optional_input(2));
  return self_attention(n, projected, n.optional_input(3), n.optional_input(4),
                        n.optional_input(5));
}

Results quantized_attention(Node &n) {
  Tensor sums = integer_matmul(n.input(0), n.input(1), n.optional_input(6), n.optional_input(7));
  Tensor factor = astype(n.input(3) * n.input(4), DType::float32);
  Tensor projected = astype(astype(sums, DType::float32) * factor, n.input(2).dtype()) + n.input(2);
  return self_attention(n, projected, n.optional_input(5), n.optional_input(8), {});
}

/// Each as [batch, heads, length, depth], from any of the forms in which they may be packed.
Tensors biased_heads(Node &n) {
  int64_t count = head_count(n, "num_heads");
  Tensor bias = n.optional_input(3);
  Tensors parts;
  for (size_t i = 0; i < 3 && parts.size() < 3; ++i) {
    Tensor x = n.input(i);
    for (const Tensor &part : x.rank() == 5 ? split(x, 3 - i, 3) : Tensors{x})
      parts.push_back(part.rank() == 5 ? flatten_from(part, 2) : part);
  }
  Dim first = 0;
  for (Tensor &part : parts) {
    // Keys and values that come by heads have their bias already.
    if (part.rank() != 3) continue;
    if (bias) part = part + columns_of(bias, first, part.dim(2));
    first = first + part.dim(2);
    part = split_heads(part, count);
  }
  for (const Tensor &part : parts) expect_rank("each of query, key and value", part, 4);
  return parts;
}

Results multi_head_attention(Node &n) {
  Tensors heads = biased_heads(n);
  Dim past = 0;
  if (n.optional_input(6) || n.optional_input(7)) {
    for (size_t i : {1, 2}) heads[i] = concatenate({n.input(5 + i), heads[i]}, 2);
    past = n.input(6).dim(2);
  }
  return Tensors{masked_attention(n, heads, n.optional_input(4), n.optional_input(5), past),
                 heads[1], heads[2]};
}

/// `x` is [batch, length, heads, depth] or has the heads first, as `heads_axis` says.
Tensor rotated(const Tensor &x, int64_t heads_axis, const Tensor &positions,
               const std::array<Tensor, 2> &caches, bool is_interleaved) {
  Tensors angles;
  for (const Tensor &cache : caches) {
    expect_rank("a cache of cosines or sines", cache, 2);
    angles.push_back(expand_dims(take(cache, positions, 0), heads_axis));
  }
  return rotary_embedding(x, angles[0], angles[1], is_interleaved);
}

Results rotate_by_caches(Node &n) {
  expect_zero(n, "is_packed_batching");
  n.ignore("scale"); // ONNX Runtime does too.
  Tensor input = n.input(0), positions = n.input(1), x = input;
  std::array caches{n.input(2), n.input(3)};
  int64_t heads = n.integer("num_heads", 0), turned = n.integer("rotary_embedding_dim", 0);
  if (turned > 0)
    for (Tensor &cache : caches) cache = columns_of(cache, 0, turned / 2);
  if (input.rank() == 3)
    x = heads > 0 ? unpacked(input, heads)
                  : reshape(input, {input.dim(0), input.dim(1), -1, caches[0].dim(-1) * 2});
  expect_rank("the input", x, 4);
  int64_t heads_axis = input.rank() == 3 ? 2 : 1;
  if (positions.rank() < 2)
    positions = reshape(positions, {1, 1}) +
                astype(iota(n.graph, x.dim(3 - heads_axis)), positions.dtype());
  return reshape(rotated(x, heads_axis, positions, caches, n.flag("interleaved")), input.shape());
}

class GroupedQueries {
public:
  explicit GroupedQueries(Node &n) : n_(n), heads_(read_heads()), count_(heads_[0].dim(1)) {
    for (const char *name : {"qk_output", "sliding_window_cache"}) expect_zero(n, name);
    for (const char *name : {"k_quant_type", "v_quant_type"})
      expect_choice(name, n.text(name, "NONE"), {"NONE"});
    n.ignore("kv_cache_bit_width");
    Shape total = n.sizes_of(reshape(n.input(6), {1}));
    total_ = total[0];
    ends_ = reshape(astype(n.input(5), DType::int64), {heads_[0].dim(0)}) + 1;
    // A first prompt may be padded at its end, and then starts at 0 all the same.
    starts_ = maximum(ends_ - count_, 0);
  }

  Tensors attend() {
    normalize();
    rotate_by_caches();
    Tensors presents{cached(1), cached(2)}, seen;
    for (const Tensor &present : presents)
      seen.push_back(crop(present, {0, 0, 0, 0}, {0, 0, present.dim(2) - total_, 0}));
    return {join_heads(mixed(swap_heads_and_length(heads_[0]), seen[0], seen[1])), presents[0],
            presents[1]};
  }

private:
  /// Each as [batch, length, heads, depth].
  Tensors read_heads() {
    int64_t own = head_count(n_, "num_heads"), shared = head_count(n_, "kv_num_heads");
    if (!n_.optional_input(1))
      return split(unpacked(n_.input(0), own + 2 * shared), 0, 2, {own, shared, shared});
    return {unpacked(n_.input(0), own), unpacked(n_.input(1), shared),
            unpacked(n_.input(2), shared)};
  }

  void normalize() {
    double common = n_.real("qk_norm_epsilon", 1e-6F);
    std::array epsilons{n_.real("q_norm_epsilon", common), n_.real("k_norm_epsilon", common)};
    for (size_t i : {0, 1})
      if (Tensor scale = n_.optional_input(14 + i))
        heads_[i] = rms_norm(heads_[i], scale, -1, epsilons[i]);
  }

  void rotate_by_caches() {
    bool is_interleaved = n_.flag("rotary_interleaved");
    std::array given{n_.optional_input(7), n_.optional_input(8), n_.optional_input(9)};
    if (!n_.flag("do_rotary")) return;
    Tensor steps = iota(n_.graph, count_), positions = expand_dims(starts_, 1) + steps;
    if (given[2]) {
      expect_rank("position_ids", given[2], 2);
      Tensor ids = astype(given[2], DType::int64), from_first = slice(ids, {0, 0}, {1, 1}) + steps;
      positions = where(equal(sizes(n_.graph, {total_}), count_), from_first, ids);
    }
    for (size_t i : {0, 1})
      heads_[i] = rotated(heads_[i], 2, positions, {n_.input(7), n_.input(8)}, is_interleaved);
  }

  /// In this form, `bind_state` finds the part that a run writes.
  Tensor cached(size_t index) {
    Tensor fresh = swap_heads_and_length(heads_[index]), past = n_.optional_input(index + 2);
    if (!past) return pad_ends(fresh, 0, {0, 0, 0, 0}, {0, 0, total_ - count_, 0});
    expect_rank("a past", past, 4);
    Tensor room = pad_ends(past, 0, {0, 0, 0, 0}, {0, 0, Dim::max(total_ - past.dim(2), 0), 0});
    Tensor steps = positions_along(fresh, 2);
    return scatter_along_axis(room, steps + reshape(starts_, {fresh.dim(0), 1, 1, 1}), fresh, 2);
  }

  Tensor mixed(const Tensor &query, const Tensor &key, const Tensor &value) {
    Tensor bias = n_.optional_input(10), sink = n_.optional_input(11);
    if (bias) bias = columns_of(bias, 0, total_);
    int64_t window = n_.integer("local_window_size", -1);
    if (window == 0 || window < -1)
      fail("local_window_size must be -1, or 1 or more, got ", window);
    AttentionOptions options{n_.flag("causal", true), n_.real("scale", 0), n_.real("softcap", 0),
                             window < 0 ? -1 : window - 1};
    if (n_.integer("smooth_softmax", 0) != 1 && !sink)
      return attention(query, key, value, bias, starts_, ends_, options);
    // The softmax has one more score, which has no value.
    Tensor scores =
        attention_scores(query, key, bias, starts_, ends_,
                         {options.causal, options.scale, options.softcap, options.left_window});
    Tensor extra = sink ? reshape(sink, {query.dim(1), 1, 1}) : scalar_like(query, 0);
    extra = broadcast_to(extra, {query.dim(0), query.dim(1), count_, 1});
    return mix_values(
        crop(softmax(concatenate({scores, extra}, -1), -1), {0, 0, 0, 0}, {0, 0, 0, 1}), value);
  }

  Node &n_;
  Tensors heads_;
  Dim count_, total_;
  /// For each sequence: where its new keys go, and where its keys end.
  Tensor starts_, ends_;
};

} // namespace

std::vector<Rule> microsoft_attention_rules() {
  return {
      {"com.microsoft.Attention", 1, projected_attention},
      {"com.microsoft.GroupQueryAttention", 1,
       [](Node &n) -> Results { return GroupedQueries(n).attend(); }},
      {"com.microsoft.MultiHeadAttention", 1, multi_head_attention},
      {"com.microsoft.QAttention", 1, quantized_attention},
      {"com.microsoft.RotaryEmbedding", 1, rotate_by_caches},
  };
}

} // namespace sartor::onnx
