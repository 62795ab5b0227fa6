// What the attention ops of every domain share.
#pragma once

#include "import/onnx/rules.h"

namespace sartor::onnx {

void expect_rank(std::string_view name, const Tensor &x, int64_t rank);
int64_t head_count(Node &n, std::string_view name);

/// From [batch, length, heads * depth] to [batch, length, heads, depth].
Tensor unpacked(const Tensor &x, int64_t heads);
inline Tensor swap_heads_and_length(const Tensor &x) { return transpose(x, {0, 2, 1, 3}); }
inline Tensor split_heads(const Tensor &x, int64_t heads) {
  return swap_heads_and_length(unpacked(x, heads));
}
inline Tensor join_heads(const Tensor &x) { return flatten_from(swap_heads_and_length(x), 2); }

/// Repeats each head of [batch, heads, length, depth] `times` over, side by side.
Tensor repeat_heads(const Tensor &x, int64_t times);

/// An input of linear attention, as float32. It must be there if `update_rule` includes `rule`, and
/// absent otherwise.
Tensor update_rule_input(Node &n, size_t index, std::string_view name, std::string_view rule);
/// The outputs of `LinearAttention`, for a float32 query and key that are split into heads. The
/// key, the value and the state have `heads`.
std::vector<Tensor> linear_attention_of(Node &n, const Tensor &query, const Tensor &key,
                                        int64_t heads, bool every_state);

} // namespace sartor::onnx
