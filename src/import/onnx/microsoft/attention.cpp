// Attention in which each query head has its own keys and values.
#include "import/onnx/microsoft/rules.h"

#include "import/common/computed_sizes.h"
#include "support/dtype/element.h"

namespace sartor::onnx::microsoft {
namespace {

/// Whether each key is visible, in a shape that broadcasts to the scores. The mask holds either
/// flags or each sequence's end. The ends may be followed by the starts, or by 2 * batch + 2
/// offsets that are not needed.
Tensor seen_keys(const Tensor &mask, const Dim &batch, const Dim &keys) {
  if (mask.rank() == 2) return expand_dims(greater(mask, 0), {1, 2});
  if (mask.rank() == 3) return expand_dims(greater(mask, 0), 1);
  expect_rank("a mask of lengths", mask, 1);
  Graph graph = graph_of(mask);
  Dim used = mask.dim(0) - indicator(mask.dim(0) - 3 * batch, 2) * (2 * batch + 2);
  add_check(graph,
            {Relation::equal, used, Dim::min(Dim::max(used / Dim::max(batch, 1), 1), 2) * batch,
             "a mask of lengths ({}) must have one or two for each sequence, such as {}"});
  // Omitted starts are 0.
  Tensor given = columns_of(astype(mask, DType::int64), 0, used);
  Tensor bounds = reshape(pad_ends(given, 0, {0}, {2 * batch - given.dim(0)}), {2, batch, 1, 1, 1});
  Tensor places = iota(graph, keys),
         is_before_end = less(places, take(bounds, Array::scalar(0), 0));
  return logical_and(is_before_end, less_equal(take(bounds, Array::scalar(1), 0), places));
}

/// Attention on [batch, heads, length, depth], where the first `past` keys precede the queries.
class MaskedAttention {
public:
  MaskedAttention(Node &n, const Tensors &heads, const Tensor &mask, const Tensor &bias,
                  const Dim &past)
      : heads_(heads), bias_(bias), is_causal_(n.flag("unidirectional")),
        scale_(n.real("scale", 0)) {
    const Dim &queries = heads[0].dim(2), &keys = heads[1].dim(2);
    double hidden = n.real("mask_filter_value", -10000);
    if (mask) hide_unless(seen_keys(mask, heads[0].dim(0), keys), hidden);
    if (is_causal_ && keys != past + queries) {
      // The last query sees every key, even where more are new than there are queries.
      is_causal_ = false;
      Tensor query = expand_dims(iota(n.graph, queries), 1);
      Tensor last_key = where(equal(query, queries - 1), keys, query + past);
      hide_unless(less_equal(iota(n.graph, keys), last_key), -infinity);
    }
    if (is_causal_ && past != 0) offset_ = sizes(n.graph, {past});
  }

  Tensor output() const {
    return join_heads(
        attention(heads_[0], heads_[1], heads_[2], bias_, offset_, {}, {is_causal_, scale_}));
  }

  /// The scores before the softmax. Future keys get the type's lowest finite value.
  Tensor scores() const {
    Tensor x = attention_scores(heads_[0], heads_[1], bias_, offset_, {}, {is_causal_, scale_});
    return maximum(x, value_range(x.dtype()).lowest);
  }

private:
  void hide_unless(const Tensor &is_seen, double penalty) {
    Tensor filter = where(is_seen, scalar_like(heads_[0], 0), penalty);
    bias_ = bias_ ? bias_ + filter : filter;
  }

  Tensors heads_;
  Tensor bias_, offset_;
  bool is_causal_;
  double scale_;
};

/// Attention on a tensor that holds the query, the key and the value concatenated.
Results self_attention(Node &n, const Tensor &projected, const Tensor &mask, const Tensor &past,
                       const Tensor &bias) {
  for (const char *name : {"do_rotary", "past_present_share_buffer", "rotary_embedding_dim"})
    expect_default(n, name);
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
  Tensor y = MaskedAttention(n, heads, mask, bias, past ? past.dim(3) : 0).output();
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

/// The query, the key and the value as [batch, heads, length, depth], from any of their packed
/// forms.
Tensors biased_heads(Node &n, const Tensor &bias) {
  int64_t count = head_count(n, "num_heads");
  Tensors parts;
  for (size_t i = 0; i < 3 && parts.size() < 3; ++i) {
    Tensor x = n.input(i);
    for (const Tensor &part : x.rank() == 5 ? split(x, 3 - i, 3) : Tensors{x})
      parts.push_back(part.rank() == 5 ? flatten_from(part, 2) : part);
  }
  Dim first = 0;
  for (Tensor &part : parts) {
    // Keys and values that are already split into heads include their bias.
    if (part.rank() != 3) continue;
    if (bias) part = part + columns_of(bias, first, part.dim(2));
    first = first + part.dim(2);
    part = split_heads(part, count);
  }
  for (const Tensor &part : parts) expect_rank("each of query, key and value", part, 4);
  return parts;
}

/// Cache indirection: gathers the cache entries of each beam's ancestors. `beams` is [batch, beam
/// width, capacity]. ONNX Runtime applies it only in steps of one token.
Tensor by_ancestry(const Tensor &cache, const Tensor &beams, const Dim &past, const Dim &tokens) {
  expect_rank("cache_indirection", beams, 3);
  Tensor firsts = positions_along(beams, 0) * beams.dim(1);
  Tensor sources = firsts + astype(columns_of(beams, 0, cache.dim(2)), DType::int64);
  sources = reshape(sources, {cache.dim(0), 1, cache.dim(2), 1});
  Tensor is_past = less(positions_along(sources, 2), past * indicator(tokens, 1));
  return take_along_axis(cache, where(is_past, sources, positions_along(sources, 0)), 0);
}

/// The indices of a node's inputs after the query, the key and the value.
struct InputPlaces {
  size_t bias, mask, attention_bias, past_key, past_length, beams;
};

/// If a past length is given, past and present have the same capacity, and the new entries are
/// written at that length.
Tensors cached_attention(Node &n, const InputPlaces &places) {
  Tensors heads = biased_heads(n, n.optional_input(places.bias));
  Tensors presents{heads[1], heads[2]};
  bool has_past = n.optional_input(places.past_key) || n.optional_input(places.past_key + 1);
  bool has_length = static_cast<bool>(n.optional_input(places.past_length));
  Tensor beams = n.optional_input(places.beams);
  if (has_past && beams && !has_length)
    fail("expected past_sequence_length beside cache_indirection, got none");
  Dim past = !has_past    ? 0
             : has_length ? size_input(n, places.past_length)
                          : n.input(places.past_key).dim(2);
  for (size_t i = 0; has_past && i < 2; ++i) {
    Tensor cache = n.input(places.past_key + i), fresh = heads[i + 1];
    if (!has_length) {
      heads[i + 1] = presents[i] = concatenate({cache, fresh}, 2);
      continue;
    }
    expect_rank("a past", cache, 4);
    Dim total = past + fresh.dim(2);
    n.require({Relation::at_most, total, cache.dim(2),
               "the past and the new keys ({}) must fit the cache ({})"});
    presents[i] = scatter(cache, iota(n.graph, fresh.dim(2)) + past, fresh, 2);
    heads[i + 1] = crop(presents[i], {0, 0, 0, 0}, {0, 0, cache.dim(2) - total, 0});
    if (beams) heads[i + 1] = by_ancestry(heads[i + 1], beams, past, heads[0].dim(2));
  }
  MaskedAttention attention(n, heads, n.optional_input(places.mask),
                            n.optional_input(places.attention_bias), past);
  return {attention.output(), presents[0], presents[1],
          n.output_count() > 3 ? attention.scores() : Tensor()};
}

Results multi_head_attention(Node &n) {
  return cached_attention(
      n, {.bias = 3, .mask = 4, .attention_bias = 5, .past_key = 6, .past_length = 8, .beams = 9});
}

Results decoder_attention(Node &n) {
  n.ignore("output_qk"); // The node's outputs say the same.
  if (n.flag("past_present_share_buffer") && n.optional_input(5)) n.input(7);
  if (Tensor beams = n.optional_input(9); n.optional_input(8) && beams)
    n.require({Relation::equal, size_input(n, 8), beams.dim(1),
               "beam_width ({}) must equal that of cache_indirection ({})"});
  return cached_attention(
      n, {.bias = 10, .mask = 3, .attention_bias = 4, .past_key = 5, .past_length = 7, .beams = 9});
}

} // namespace

std::vector<Rule> multi_head_attention_rules() {
  return {
      {"com.microsoft.Attention", 1, projected_attention},
      {"com.microsoft.DecoderMaskedMultiHeadAttention", 1, decoder_attention},
      {"com.microsoft.MultiHeadAttention", 1, multi_head_attention},
      {"com.microsoft.QAttention", 1, quantized_attention},
  };
}

} // namespace sartor::onnx::microsoft
