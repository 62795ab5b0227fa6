#include "graph/rules.h"

#include <cmath>

namespace sartor::ops {
namespace {

constexpr double hidden_score = -std::numeric_limits<double>::infinity();

Shape batch_axes(const Tensor &x) { return sublist(x.shape(), 0, x.rank() - 3); }

/// Checks that each head of `shared` can serve a group of the query's heads.
void require_shared_heads(const Tensor &query, const Tensor &shared, std::string_view name) {
  if (query.rank() < 3) fail("query must have rank 3 or more, got ", query.type());
  if (shared.rank() != query.rank())
    fail(name, " must have rank ", query.rank(), ", got ", shared.type());
  for (int64_t axis = 0; axis < query.rank() - 3; ++axis)
    require_equal(shared.dim(axis), query.dim(axis),
                  message("the ", name, "'s batch ({}) must equal the query's ({})"));
  const Dim &heads = shared.dim(-3);
  require({Relation::at_most, 1, heads, message(name, " must have {} head or more, got {}")});
  require_equal(
      query.dim(-3), query.dim(-3) / heads * heads,
      message("the query's heads ({}) must be a multiple of the ", name, "'s, such as {}"));
}

/// Multiplies each head of `rows` by its group's head of `shared`, without replicating `shared`.
Tensor grouped_heads_matmul(const Tensor &rows, const Tensor &shared) {
  Shape batch = batch_axes(rows);
  const Dim &groups = shared.dim(-3);
  Shape result = rows.shape();
  result.back() = shared.dim(-1);
  if (groups == rows.dim(-3)) return reshape(batch_matmul(rows, shared), result);
  Shape grouped{groups, rows.dim(-3) / groups, rows.dim(-2), rows.dim(-1)};
  Tensor members = reshape(rows, joined(batch, grouped));
  return reshape(batch_matmul(members, expand_dims(shared, -3)), result);
}

Tensor scaled(const Tensor &x, double scale, const Dim &depth) {
  return scale != 0 ? x * scale : x * rsqrt(maximum(scalar_like(x, 1), depth));
}

/// Reshapes one value per batch entry so that it broadcasts to the scores.
Tensor per_batch(const Tensor &values) {
  return reshape(astype(values, DType::int64), joined(values.shape(), Shape(3, 1)));
}

/// Whether each query attends to each key. A null tensor if nothing is masked.
Tensor visible_keys(const AttentionScores &op) {
  Tensor visible = op.mask && op.mask.dtype() == DType::boolean ? op.mask : Tensor();
  auto demand = [&](const Tensor &condition) {
    visible = visible ? logical_and(visible, condition) : condition;
  };
  Tensor keys = iota(graph_of(op.key), op.key.dim(-2));
  if (op.key_lengths) demand(less(keys, per_batch(op.key_lengths)));
  int64_t right_window = op.causal ? 0 : op.right_window;
  if (op.left_window < 0 && right_window < 0) return visible;

  Tensor queries = expand_dims(iota(graph_of(op.query), op.query.dim(-2)), 1);
  Tensor ahead = keys - (op.offset ? queries + per_batch(op.offset) : queries);
  if (op.left_window >= 0) demand(less_equal(-op.left_window, ahead));
  if (right_window >= 0) demand(less_equal(ahead, right_window));
  return visible;
}

/// The bias to add to the scores, or a null tensor if there is none.
Tensor score_bias(const AttentionScores &op) {
  Tensor bias = op.mask && op.mask.dtype() != DType::boolean ? op.mask : Tensor();
  Tensor visible = visible_keys(op);
  if (!visible) return bias;
  return where(visible, bias ? bias : scalar_like(op.query, 0), hidden_score);
}

/// Gives the mask the scores' sizes, so that the mask's own symbols do not leak into their sum.
Tensor with_sizes_of(const Tensor &mask, const Tensor &scores) {
  Shape shape = mask.shape();
  for (int64_t i = 1; i <= mask.rank(); ++i)
    if (mask.dim(-i) != 1) shape.end()[-i] = scores.dim(-i);
  return shape == mask.shape() ? mask : broadcast_to(mask, shape);
}

/// A causal query without an offset always sees the first key.
template <typename Op>
bool may_see_no_key(const Op &op) {
  return op.mask || op.offset || op.key_lengths || op.left_window >= 0;
}

template <typename Op>
AttentionScores scores_of(const Op &op, bool normalized) {
  return {op.query, op.key,     op.mask,        op.offset,       op.key_lengths, op.causal,
          op.scale, op.softcap, op.left_window, op.right_window, normalized};
}

template <typename Op>
TensorType attention_type(const Op &op) {
  TensorType type = scores_of(op, true).infer();
  require_shared_heads(op.query, op.value, "value");
  require_equal(op.value.dim(-3), op.key.dim(-3),
                "the value's heads ({}) must equal the key's ({})");
  require_equal(op.value.dim(-2), op.key.dim(-2),
                "the value's length ({}) must equal the key's ({})");
  type.shape.back() = op.value.dim(-1);
  return type;
}

/// `count` elements of the last axis, from `start` on and `step` apart.
Tensor last_axis_part(const Tensor &x, const Dim &start, const Dim &count, int64_t step) {
  int64_t last = x.rank() - 1;
  return slice_view(x, joined(Shape(last, 0), Shape{start}),
                    joined(sublist(x.shape(), 0, last), Shape{count}),
                    joined(Ints(last, 1), Ints{step}));
}

} // namespace

TensorType AttentionScores::infer() const {
  require_shared_heads(query, key, "key");
  require_equal(key.dim(-1), query.dim(-1), "the key's depth ({}) must equal the query's ({})");
  Shape shape = query.shape();
  shape.back() = key.dim(-2);
  if (mask && mask.dtype() != DType::boolean && mask.dtype() != query.dtype())
    fail("mask must hold bool or ", query.dtype(), ", got ", mask.type());
  if (mask) require_broadcasts_to(mask.shape(), shape);
  for (const Tensor &values : {offset, key_lengths})
    if (values) require_broadcasts_to(values.shape(), batch_axes(query));
  if (!std::isfinite(scale)) fail("scale must be finite, got ", scale);
  if (!std::isfinite(softcap) || softcap < 0)
    fail("softcap must be finite, and 0 or more, got ", softcap);
  if (left_window < -1 || right_window < -1)
    fail("windows must be -1 or more, got ", left_window, " and ", right_window);
  return {query.dtype(), shape};
}

Tensor AttentionScores::decompose() const {
  Tensor scores =
      scaled(grouped_heads_matmul(query, transpose_matrices(key)), scale, query.dim(-1));
  if (softcap > 0) scores = tanh(scores / softcap) * softcap;
  Tensor bias = score_bias(*this);
  if (bias) scores = scores + with_sizes_of(bias, scores);
  if (normalized) scores = softmax(scores, -1);

  // The softmax of a fully masked row is NaN.
  if (normalized && bias && may_see_no_key(*this)) {
    Tensor largest = bias.rank() > 0 ? max(bias, -1, true) : bias;
    scores = where(with_sizes_of(equal(largest, hidden_score), scores), 0, scores);
  }
  return reshape(scores, infer().shape);
}

TensorType MixValues::infer() const {
  require_shared_heads(weights, value, "value");
  require_equal(value.dim(-2), weights.dim(-1),
                "the value's length ({}) must equal the key's ({})");
  TensorType type = weights.type();
  type.shape.back() = value.dim(-1);
  return type;
}

Tensor MixValues::decompose() const { return grouped_heads_matmul(weights, value); }

TensorType Attention::infer() const { return attention_type(*this); }

Tensor Attention::decompose() const {
  return attention_core(query, key, value, mask, offset, key_lengths, causal, scale, softcap,
                        left_window, right_window, may_see_no_key(*this) ? "masked" : "none");
}

TensorType AttentionCore::infer() const {
  expect_choice("zero_rows", zero_rows, {"none", "masked", "nan"});
  return attention_type(*this);
}

Tensor AttentionCore::decompose() const {
  if (zero_rows == "masked") return mix_values(scores_of(*this, true).decompose(), value);
  Tensor weights = softmax(scores_of(*this, false).decompose(), -1);
  return mix_values(zero_rows == "nan" ? where(isnan(weights), 0, weights) : weights, value);
}

std::vector<TensorType> LinearAttention::infer() const {
  if (query.rank() != 4) fail("query must have rank 4, got ", query.type());
  TensorType output = Attention{query, key, value, {}, {}, {}, false, scale, 0, -1, -1}.infer();
  require_equal(key.dim(2), query.dim(2), "the key's steps ({}) must equal the query's ({})");
  TensorType last{query.dtype(), {key.dim(0), key.dim(1), key.dim(3), value.dim(3)}};
  if (state) require_broadcasts_to(state.shape(), last.shape);
  if (decay) require_broadcasts_to(decay.shape(), key.shape());
  if (beta) require_broadcasts_to(beta.shape(), value.shape());
  if (!every_state) return {output, last};
  TensorType all = last;
  all.shape.insert(all.shape.begin() + 2, query.dim(2));
  return {output, last, all};
}

std::vector<Tensor> LinearAttention::decompose() const {
  std::vector<TensorType> types = infer();
  const Shape &state_shape = types[1].shape;
  Tensor initial = broadcast_to(state ? state : scalar_like(query, 0), state_shape);
  if (query.dim(2) == 0) {
    std::vector results{broadcast_to(scalar_like(query, 0), types[0].shape), initial};
    if (every_state) results.push_back(broadcast_to(scalar_like(query, 0), types[2].shape));
    return results;
  }
  Tensor retention = decay ? broadcast_to(exp(decay), key.shape()) : Tensor();
  Tensor rate = beta ? broadcast_to(beta, value.shape()) : Tensor();
  auto advance = [&](const Tensor &step, const std::vector<Tensor> &carried) {
    auto row = [&](const Tensor &x) { return expand_dims(take(x, step, 2), 2); };
    auto column = [&](const Tensor &x) { return expand_dims(take(x, step, 2), 3); };
    Tensor next = decay ? carried[0] * column(retention) : carried[0];
    Tensor written = row(value);
    if (beta) written = written - batch_matmul(row(key), next);
    if (beta) written = written * row(rate);
    next = reshape(next + column(key) * written, state_shape);
    std::vector results{next, squeeze(grouped_heads_matmul(row(query), next), 2)};
    if (every_state) results.push_back(next);
    return results;
  };
  std::vector<Tensor> steps = scan_steps(query.dim(2), {initial}, advance);
  std::vector results{transpose(scaled(steps[1], scale, query.dim(3)), {1, 2, 0, 3}), steps[0]};
  if (every_state) results.push_back(transpose(steps[2], {1, 2, 0, 3, 4}));
  return results;
}

TensorType RotaryEmbedding::infer() const {
  if (x.rank() < 1 || cos.rank() < 1 || sin.rank() < 1)
    fail("operands must have rank 1 or more, got ", x.type(), ", ", cos.type(), " and ",
         sin.type());
  Shape pairs = x.shape();
  pairs.back() =
      require_equal(cos.dim(-1), sin.dim(-1), "the cosines ({}) must be as many as the sines ({})");
  require({Relation::at_most, pairs.back() * 2, x.dim(-1),
           "the elements that turn ({}) must fit the last axis ({})"});
  require_broadcasts_to(cos.shape(), pairs);
  require_broadcasts_to(sin.shape(), pairs);
  return x.type();
}

Tensor RotaryEmbedding::decompose() const {
  Dim count = cos.dim(-1);
  Shape turned_shape = x.shape();
  turned_shape.back() = count * 2;
  Tensor a = last_axis_part(x, 0, count, interleaved ? 2 : 1);
  Tensor b = last_axis_part(x, interleaved ? Dim(1) : count, count, interleaved ? 2 : 1);
  Tensor first = a * cos;
  first = reshape(first - b * sin, a.shape());
  Tensor second = a * sin;
  second = reshape(second + b * cos, a.shape());
  std::vector<Tensor> parts{first, second};
  if (interleaved)
    parts = {
        reshape(concatenate({expand_dims(first, -1), expand_dims(second, -1)}, -1), turned_shape)};
  if (Dim rest = x.dim(-1) - count * 2; rest != 0)
    parts.push_back(last_axis_part(x, count * 2, rest, 1));
  return reshape(parts.size() == 1 ? parts[0] : concatenate(parts, -1), x.shape());
}

} // namespace sartor::ops
