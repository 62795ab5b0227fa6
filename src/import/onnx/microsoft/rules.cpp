#include "import/onnx/microsoft/rules.h"

#include "support/dtype/element.h"

namespace sartor::onnx {

std::vector<Rule> microsoft_rules() {
  using namespace microsoft;
  return joined(decoding_rules(), expert_rules(), gating_rules(), generation_rules(),
                grouped_attention_rules(), hashing_rules(), layer_rules(), linear_attention_rules(),
                lstm_rules(), multi_head_attention_rules(), packed_weight_rules(), qlinear_rules(),
                rotary_rules(), tensor_rules());
}

namespace microsoft {

Results as_standard_op(Node &n, std::string_view op, int64_t opset) {
  return find_rule(op, opset)->build(n);
}

void expect_default(Node &n, std::string_view name, int64_t value) {
  if (int64_t given = n.integer(name, value); given != value)
    fail(name, " must be ", value, ", got ", given);
}

int64_t at_least(Node &n, std::string_view name, int64_t min_value) {
  auto value = n.attribute<int64_t>(name);
  if (value < min_value) fail(name, " must be ", min_value, " or more, got ", value);
  return value;
}

Dim size_input(Node &n, size_t index) {
  Shape sizes = n.sizes_of(reshape(n.input(index), {1}));
  return sizes[0];
}

Tensor wide(const Tensor &x) {
  return x && computed_type(x.dtype()) != x.dtype() ? astype(x, computed_type(x.dtype())) : x;
}

Tensor columns_of(const Tensor &x, const Dim &first, const Dim &count) {
  return slice(x, {first}, {first + count}, {-1});
}

Tensor entry_of(const Tensor &x, int64_t index) {
  return reshape(slice(x, {index}, {index + 1}), sublist(x.shape(), 1, x.rank()));
}

Tensor split_last_axis(const Tensor &x, const Shape &axes) {
  return reshape(x, joined(sublist(x.shape(), 0, normalize_axis(-1, x.rank())), axes));
}

Tensor as_rows(const Tensor &x) {
  return reshape(x,
                 {element_count(sublist(x.shape(), 0, normalize_axis(-1, x.rank()))), x.dim(-1)});
}

RaggedBatch::RaggedBatch(Node &n, const Tensor &offsets, const Dim &tokens) : tokens_(tokens) {
  expect_rank("the cumulative sequence lengths", offsets, 1);
  Tensor bounds = astype(offsets, DType::int64);
  Tensor starts = crop(bounds, {0}, {1}), ends = crop(bounds, {1}, {0});
  lengths = ends - starts;
  Shape facts = n.known_values().bound_sizes(
      stack({max(lengths), relu(-min(lengths)), take(bounds, Array::scalar(0), 0),
             take(bounds, Array::scalar(int64_t{-1}), 0)}),
      false);
  longest_ = facts[0];
  n.require({Relation::at_most, 0, 0 - facts[1], "a sequence's length must be {} or more, got {}"});
  n.require(
      {Relation::equal, 0, facts[2], "the cumulative sequence lengths must start at {}, got {}"});
  n.require({Relation::equal, tokens, facts[3],
             "the cumulative sequence lengths must end at {}, got {}"});
  Tensor token = iota(n.graph, tokens);
  Tensor sequence = sum(astype(less_equal(ends, expand_dims(token, 1)), DType::int64), 1);
  Tensor step = token - take(starts, sequence, 0);
  slots_ = sequence * longest_ + step;
}

Tensor RaggedBatch::padded(const Tensor &x) const {
  Shape inner = sublist(x.shape(), 1, x.rank());
  Tensor zeros = broadcast_to(scalar_like(x, 0), joined(Shape{lengths.dim(0) * longest_}, inner));
  Tensor rows = scatter(zeros, slots_, conform_to(x, joined(Shape{tokens_}, inner)), 0);
  return reshape(rows, joined(Shape{lengths.dim(0), longest_}, inner));
}

Tensor RaggedBatch::packed(const Tensor &x) const { return take(flatten(x, 0, 1), slots_, 0); }

Tensor window_from(const Tensor &x, const Tensor &starts, const Dim &count) {
  Tensor steps = iota(graph_of(x), count);
  Tensor rows = expand_dims(starts, 1) + steps;
  return take_along_axis(x, reshape(rows, joined(rows.shape(), Shape(x.rank() - 2, 1))), 1);
}

} // namespace microsoft
} // namespace sartor::onnx
