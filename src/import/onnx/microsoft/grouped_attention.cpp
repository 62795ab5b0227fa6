// Attention in which query heads share keys and values, and each sequence has its own length in a
// cache: GroupQueryAttention, and the block-sparse SparseAttention.
#include "import/onnx/microsoft/rules.h"

namespace sartor::onnx::microsoft {
namespace {

/// The query, the key and the value, each as [batch, length, heads, depth].
Tensors grouped_heads(Node &n) {
  int64_t own = head_count(n, "num_heads"), shared = head_count(n, "kv_num_heads");
  if (!n.optional_input(1))
    return split(unpacked(n.input(0), own + 2 * shared), 0, 2, {own, shared, shared});
  return {unpacked(n.input(0), own), unpacked(n.input(1), shared), unpacked(n.input(2), shared)};
}

Tensor lengths_input(Node &n, size_t index) {
  return reshape(astype(n.input(index), DType::int64), {n.input(0).dim(0)});
}

/// [batch, count]: the positions that follow each sequence's entry of `starts`.
Tensor positions_from(const Tensor &starts, const Dim &count) {
  Tensor steps = iota(graph_of(starts), count);
  return expand_dims(starts, 1) + steps;
}

/// Applies rotary embedding to the query and the key, with the cosines and sines from input
/// `first_cache` on. A layer that reads another layer's cache has no keys of its own.
void rotate_heads(Node &n, Tensors &heads, const Tensor &positions, size_t first_cache) {
  bool is_interleaved = n.flag("rotary_interleaved");
  std::array given{n.optional_input(first_cache), n.optional_input(first_cache + 1)};
  if (!n.flag("do_rotary")) return;
  given = {n.input(first_cache), n.input(first_cache + 1)};
  heads[0] = rotated(heads[0], 2, positions, given, is_interleaved);
  const Dim &keys = heads[1].dim(1);
  heads[1] =
      rotated(heads[1], 2, keys == positions.dim(1) ? positions : columns_of(positions, 0, keys),
              given, is_interleaved);
}

/// Writes [batch, heads, length, depth] into a cache of `capacity` or more, at each sequence's
/// start. In this form, `bind_state` finds the part that a run writes.
Tensor appended(const Tensor &past, const Tensor &fresh, const Tensor &starts,
                const Dim &capacity) {
  if (!past) return pad_ends(fresh, 0, {0, 0, 0, 0}, {0, 0, capacity - fresh.dim(2), 0});
  expect_rank("a past", past, 4);
  Tensor room = pad_ends(past, 0, {0, 0, 0, 0}, {0, 0, Dim::max(capacity - past.dim(2), 0), 0});
  Tensor steps = positions_along(fresh, 2);
  return scatter_along_axis(room, steps + reshape(starts, {fresh.dim(0), 1, 1, 1}), fresh, 2);
}

Tensor first_rows(const Tensor &cache, const Dim &count) {
  return crop(cache, {0, 0, 0, 0}, {0, 0, cache.dim(2) - count, 0});
}

/// How a cache holds keys or values: as they are, as int8, or as two 4-bit values in each uint8.
class CacheFormat {
public:
  CacheFormat(Node &n, std::string_view type_name, size_t scale_input)
      : scale_(n.optional_input(scale_input)), bits_(n.integer("kv_cache_bit_width", 0)),
        dtype_(n.input(0).dtype()) {
    std::string type = n.text(type_name, "NONE");
    expect_choice(type_name, type, {"NONE", "PER_TENSOR", "PER_CHANNEL"});
    if (type == "NONE") {
      scale_ = {};
      return;
    }
    expect_choice("kv_cache_bit_width", to_text(bits_), {"4", "8"});
    scale_ = reshape(n.input(scale_input),
                     type == "PER_TENSOR" ? Shape{} : Shape{head_count(n, "kv_num_heads"), 1, -1});
  }

  Tensor encoded(const Tensor &x) const {
    if (!scale_) return x;
    double limit = bits_ == 8 ? 128 : 8;
    Tensor steps = clip(rint(divide_no_nan(wide(x), scale_)), -limit, limit - 1);
    if (bits_ == 8) return astype(steps, DType::int8);
    Tensor pairs = split_last_axis(steps + limit, {x.dim(3) / 2, 2});
    return astype(sum(pairs * Array::from(std::vector<float>{1, 16}), -1), DType::uint8);
  }

  Tensor decoded(const Tensor &cache) const {
    if (!scale_) return cache;
    Tensor steps = bits_ == 8 ? astype(cache, DType::float32)
                              : astype(unpack_bits(cache, 4, cache.dim(3) * 2), DType::float32) - 8;
    return astype(steps * scale_, dtype_);
  }

private:
  Tensor scale_;
  int64_t bits_;
  DType dtype_;
};

class GroupedQueries {
public:
  explicit GroupedQueries(Node &n)
      : n_(n), heads_(grouped_heads(n)), count_(heads_[0].dim(1)), total_(size_input(n, 6)),
        window_(n.integer("local_window_size", -1)), is_padded_(n.optional_input(16)),
        ends_(lengths_input(n, 5) + 1) {
    if (window_ == 0 || window_ < -1)
      fail("local_window_size must be -1, or 1 or more, got ", window_);
    // A first prompt may be right-padded, and still starts at position 0.
    starts_ = is_padded_ ? ends_ - lengths_input(n, 16) : maximum(ends_ - count_, 0);
  }

  Tensors attend() {
    normalize();
    rotate_heads(n_, heads_, rotary_positions(), 7);
    Tensor bias = n_.optional_input(10);
    bool slides = n_.flag("sliding_window_cache");
    if (slides)
      bias = to_cache_rows(bias);
    else if (bias)
      bias = columns_of(bias, 0, total_);
    Tensors presents, seen;
    for (size_t i : {0, 1}) {
      CacheFormat format(n_, i == 0 ? "k_quant_type" : "v_quant_type", 12 + i);
      Tensor cache =
          appended(n_.optional_input(3 + i), format.encoded(swap_heads_and_length(heads_[1 + i])),
                   starts_, total_);
      seen.push_back(format.decoded(first_rows(cache, total_)));
      presents.push_back(slides ? take_along_axis(cache, kept_rows_, 2) : cache);
    }
    Tensors results = mixed(swap_heads_and_length(heads_[0]), seen[0], seen[1], bias);
    return {join_heads(results[0]), presents[0], presents[1], results[1]};
  }

private:
  void normalize() {
    double common = n_.real("qk_norm_epsilon", 1e-6F);
    std::array epsilons{n_.real("q_norm_epsilon", common), n_.real("k_norm_epsilon", common)};
    for (size_t i : {0, 1})
      if (Tensor scale = n_.optional_input(14 + i))
        heads_[i] = rms_norm(heads_[i], scale, -1, epsilons[i]);
  }

  Tensor rotary_positions() {
    Tensor given = n_.optional_input(9), positions = positions_from(starts_, count_);
    // Padding may lie beyond the caches of cosines and sines.
    if (!given) return is_padded_ ? minimum(positions, expand_dims(ends_ - 1, 1)) : positions;
    expect_rank("position_ids", given, 2);
    Tensor ids = astype(given, DType::int64);
    if (is_padded_) return where(less(positions, expand_dims(ends_, 1)), ids, 0);
    // A first prompt counts on from the first id.
    Tensor steps = iota(n_.graph, count_), from_first = slice(ids, {0, 0}, {1, 1}) + steps;
    return where(equal(sizes(n_.graph, {total_}), count_), from_first, ids);
  }

  /// For a sliding window cache, which holds only recent positions from row 0 on. Rebases the
  /// starts, the ends and the total length to rows of that cache with the new keys appended, and
  /// returns the bias for those rows.
  Tensor to_cache_rows(const Tensor &bias) {
    expect_default(n_, "qk_output");
    if (window_ < 0) fail("sliding_window_cache needs a local_window_size, got ", window_);
    expect_rank("past_key", n_.input(3), 4);
    const Dim &capacity = n_.input(3).dim(2);
    n_.require(
        {Relation::at_most, window_, capacity, "local_window_size ({}) must fit the cache ({})"});
    // The number of positions that a full cache evicts at once.
    Dim stride = capacity - window_ + 1;
    auto evicted = [&](const Tensor &length) {
      return truncate_divide(relu(length - capacity) + (stride - 1), stride) * stride;
    };
    Tensor before = evicted(starts_), now = evicted(ends_) - before;
    starts_ = starts_ - before;
    ends_ = ends_ - before;
    total_ = capacity + count_;
    kept_rows_ = expand_dims(minimum(positions_from(now, capacity), total_ - 1), {1, 3});
    if (!bias) return {};
    Tensor columns = minimum(positions_from(before, total_), bias.dim(-1) - 1);
    return take_along_axis(bias, expand_dims(columns, {1, 2}), 3);
  }

  /// The output by heads, and the scores that `qk_output` asks for.
  Tensors mixed(const Tensor &query, const Tensor &key, const Tensor &value, const Tensor &bias) {
    Tensor sink = n_.optional_input(11);
    AttentionOptions options{n_.flag("causal", true), n_.real("scale", 0), n_.real("softcap", 0),
                             window_ < 0 ? -1 : window_ - 1};
    int64_t stage = n_.integer("qk_output", 0);
    expect_choice("qk_output", to_text(stage), {"0", "1", "2"});
    bool is_smooth = n_.integer("smooth_softmax", 0) == 1 || sink;
    if (!is_smooth && stage == 0)
      return {attention(query, key, value, bias, starts_, ends_, options), {}};
    Tensor scores =
        attention_scores(query, key, bias, starts_, ends_,
                         {options.causal, options.scale, options.softcap, options.left_window});
    Tensor weights = is_smooth ? smooth_softmax(scores, sink) : softmax(scores, -1);
    Tensor y = mix_values(weights, value);
    // Keys that a query does not see have a score of 0 here.
    return {y, stage == 1   ? where(equal(scores, -infinity), 0, scores)
               : stage == 2 ? weights
                            : Tensor()};
  }

  /// A softmax with one extra score for each head (the sink, or 0) that has no value vector.
  static Tensor smooth_softmax(const Tensor &scores, const Tensor &sink) {
    Tensor extra = sink ? reshape(sink, {scores.dim(1), 1, 1}) : scalar_like(scores, 0);
    extra = broadcast_to(extra, {scores.dim(0), scores.dim(1), scores.dim(2), 1});
    return crop(softmax(concatenate({scores, extra}, -1), -1), {0, 0, 0, 0}, {0, 0, 0, 1});
  }

  Node &n_;
  Tensors heads_;
  Dim count_, total_;
  int64_t window_;
  /// Whether the node says how many of each sequence's queries are not padding.
  bool is_padded_;
  /// For each sequence: where its keys end, and where its new keys go.
  Tensor ends_, starts_;
  /// For a sliding window cache: the row that each row of the present comes from.
  Tensor kept_rows_;
};

/// [layouts, blocks, blocks] of bools, from each layout's CSR form. Columns may have padding.
Tensor dense_layouts(const Tensor &row_starts, const Tensor &columns) {
  expect_rank("block_row_indices", row_starts, 2);
  expect_rank("block_col_indices", columns, 2);
  Dim layouts = row_starts.dim(0), blocks = row_starts.dim(1) - 1;
  Tensor row_ends = expand_dims(astype(crop(row_starts, {0, 1}, {0, 0}), DType::int64), 1);
  Tensor entries = expand_dims(iota(graph_of(columns), columns.dim(1)), 1);
  // Padding gets a row of its own, after the last.
  Tensor rows = sum(astype(less_equal(row_ends, entries), DType::int64), 2);
  Tensor starts = rows * blocks;
  Tensor places = starts + clip(astype(columns, DType::int64), 0, blocks - 1);
  Tensor none = broadcast_to(constant(graph_of(columns), Array::scalar(false)),
                             {layouts, (blocks + 1) * blocks});
  Tensor dense = scatter_along_axis(none, places, Array::scalar(true), 1);
  return reshape(crop(dense, {0, 0}, {0, blocks}), {layouts, blocks, blocks});
}

/// The layouts become a dense mask, so a masked block costs as much as any other.
Results sparse_attention(Node &n) {
  Tensors heads = grouped_heads(n);
  Dim count = heads[0].dim(1), total = size_input(n, 7);
  Tensor ends = lengths_input(n, 8), starts = maximum(ends - count, 0),
         positions = positions_from(starts, count);
  rotate_heads(n, heads, positions, 9);
  Tensors presents, seen;
  for (size_t i : {0, 1}) {
    presents.push_back(appended(n.input(3 + i), swap_heads_and_length(heads[1 + i]), starts, 0));
    seen.push_back(first_rows(presents[i], total));
  }
  int64_t block = at_least(n, "sparse_block_size", 1);
  Tensor mask = dense_layouts(n.input(5), n.input(6));
  mask = take(mask, fmod(iota(n.graph, heads[0].dim(2)), mask.dim(0)), 0);
  mask = take(mask, truncate_divide(positions, block), 1);
  mask = transpose(take(mask, truncate_divide(iota(n.graph, total), block), 3), {1, 0, 2, 3});
  Tensor y = attention(swap_heads_and_length(heads[0]), seen[0], seen[1], mask, starts, ends,
                       {true, n.real("scale", 0)});
  return Tensors{join_heads(y), presents[0], presents[1]};
}

} // namespace

std::vector<Rule> grouped_attention_rules() {
  return {
      {"com.microsoft.GroupQueryAttention", 1,
       [](Node &n) -> Results { return GroupedQueries(n).attend(); }},
      {"com.microsoft.SparseAttention", 1, sparse_attention},
  };
}

} // namespace sartor::onnx::microsoft
