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

} // namespace sartor::onnx
