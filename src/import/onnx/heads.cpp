#include "import/onnx/heads.h"

namespace sartor::onnx {

void expect_rank(std::string_view name, const Tensor &x, int64_t rank) {
  if (x.rank() != rank) fail(name, " must have rank ", rank, ", got ", x.type());
}

int64_t head_count(Node &n, std::string_view name) {
  auto heads = n.attribute<int64_t>(name);
  if (heads < 1) fail(name, " must be 1 or more, got ", heads);
  return heads;
}

Tensor unpacked(const Tensor &x, int64_t heads) {
  expect_rank("a tensor of packed heads", x, 3);
  add_check(graph_of(x), {Relation::equal, x.dim(2), x.dim(2) / heads * heads,
                          message("the last axis ({}) must be a multiple of the heads (", heads,
                                  "), such as {}")});
  return reshape(x, {x.dim(0), x.dim(1), heads, x.dim(2) / heads});
}

Tensor repeat_heads(const Tensor &x, int64_t times) {
  Tensor copies = broadcast_to(expand_dims(x, 2), {x.dim(0), x.dim(1), times, x.dim(2), x.dim(3)});
  return reshape(copies, {x.dim(0), x.dim(1) * times, x.dim(2), x.dim(3)});
}

Tensor update_rule_input(Node &n, size_t index, std::string_view name, std::string_view rule) {
  std::string chosen = n.text("update_rule", "gated_delta");
  expect_choice("update_rule", chosen, {"linear", "gated", "delta", "gated_delta"});
  Tensor x = n.optional_input(index);
  if (bool is_used = chosen == rule || chosen == "gated_delta"; is_used != static_cast<bool>(x))
    fail("the rule ", quote(chosen), is_used ? " needs " : " takes no ", name, ", got ",
         x ? x.type().str() : "none");
  return x ? astype(x, DType::float32) : x;
}

std::vector<Tensor> linear_attention_of(Node &n, const Tensor &query, const Tensor &key,
                                        int64_t heads, bool every_state) {
  n.ignore("chunk_size"); // A hint for speed.
  Tensor value = split_heads(astype(n.input(2), DType::float32), heads);
  Tensor past = n.optional_input(3);
  if (past) expect_rank("past_state", past, 4);
  DType state_type = (past ? past : n.input(0)).dtype();
  if (past) past = astype(past, DType::float32);
  Tensor decay = update_rule_input(n, 4, "decay", "gated");
  if (decay) expect_rank("decay", decay, 3);
  if (decay) decay = split_heads(decay, heads);
  Tensor beta = update_rule_input(n, 5, "beta", "delta");
  if (beta) expect_rank("beta", beta, 3);
  if (beta) beta = swap_heads_and_length(expand_dims(beta, 3));

  std::vector<Tensor> results =
      linear_attention(query, key, value, past, decay, beta, n.real("scale", 0), every_state);
  results[0] = astype(join_heads(results[0]), n.input(0).dtype());
  results[1] = astype(results[1], state_type);
  if (every_state) results[2] = astype(transpose(results[2], {0, 2, 1, 3, 4}), state_type);
  return results;
}

} // namespace sartor::onnx
