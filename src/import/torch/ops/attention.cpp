// Scaled dot-product attention.
#include "import/torch/rules.h"

namespace sartor::torch {
namespace {

Results import_attention(Call &n) {
  n.ignore({"enable_gqa"});
  if (double rate = n.real("dropout_p", 0); rate != 0) fail("dropout_p must be 0, got ", rate);
  DType dtype = n.result_type();
  Tensor query = n.converted("query", dtype), key = n.converted("key", dtype),
         value = n.converted("value", dtype);
  Tensor mask = n.optional_input("attn_mask");
  if (mask && mask.dtype() != DType::boolean) mask = with_dtype(mask, dtype);
  return attention(query, key, value, mask, {}, {},
                   {.causal = n.flag("is_causal"), .scale = n.real("scale", 0)});
}

} // namespace

std::vector<Rule> attention_rules() {
  return {
      {"aten._scaled_dot_product_flash_attention_for_cpu", import_attention},
      {"aten.scaled_dot_product_attention", import_attention},
  };
}

} // namespace sartor::torch
