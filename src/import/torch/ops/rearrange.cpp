// Ops that join, repeat, pad or reorder tensors into new memory.
#include "import/torch/rules.h"

namespace sartor::torch {
namespace {

Tensors promoted_inputs(Call &n) {
  Tensors tensors = n.inputs("tensors");
  for (Tensor &x : tensors) x = with_dtype(x, n.result_type());
  return tensors;
}

Results import_cat(Call &n) {
  Tensors tensors = promoted_inputs(n), kept = tensors;
  // PyTorch skips empty vectors, whatever the others' rank.
  std::erase_if(kept, [](const Tensor &x) { return x.shape() == Shape{0}; });
  return concatenate(kept.empty() ? tensors : kept, n.integer("dim", 0));
}

} // namespace

std::vector<Rule> rearrange_rules() {
  return {
      {"aten.cat", import_cat},
      {"aten.stack",
       [](Call &n) -> Results { return stack(promoted_inputs(n), n.integer("dim", 0)); }},
  };
}

} // namespace sartor::torch
