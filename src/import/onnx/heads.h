// Helpers that the attention ops of all ONNX domains share. "depth" is the head size.
#pragma once

#include "import/onnx/rules.h"

namespace sartor::onnx {

void expect_rank(std::string_view name, const Tensor &x, int64_t rank);
/// The required attribute `name`, which must be 1 or more.
int64_t head_count(Node &n, std::string_view name);

/// From [batch, length, heads * depth] to [batch, length, heads, depth].
Tensor unpacked(const Tensor &x, int64_t heads);
inline Tensor swap_heads_and_length(const Tensor &x) { return transpose(x, {0, 2, 1, 3}); }
/// From [batch, length, heads * depth] to [batch, heads, length, depth]. `join_heads` undoes it.
inline Tensor split_heads(const Tensor &x, int64_t heads) {
  return swap_heads_and_length(unpacked(x, heads));
}
inline Tensor join_heads(const Tensor &x) { return flatten_from(swap_heads_and_length(x), 2); }

/// Repeats each head of [batch, heads, length, depth] `times` times consecutively.
Tensor repeat_heads(const Tensor &x, int64_t times);

/// An input of linear attention, as float32. The input must be present if the attribute
/// `update_rule` includes `rule`, and absent otherwise. `rule` is "gated" or "delta". An absent
/// input gives an empty handle.
Tensor update_rule_input(Node &n, size_t index, std::string_view name, std::string_view rule);
/// The outputs of `LinearAttention`, for a float32 query and key that are already split into heads.
/// `heads` is the head count of the key, the value and the state. With `every_state`, a third
/// result has the state after each step.
std::vector<Tensor> linear_attention_of(Node &n, const Tensor &query, const Tensor &key,
                                        int64_t heads, bool every_state);

} // namespace sartor::onnx
