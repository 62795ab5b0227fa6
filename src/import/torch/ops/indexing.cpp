// Gathers and scatters.
#include "import/torch/rules.h"

#include "import/common/indexing.h"

namespace sartor::torch {
namespace {

Results import_embedding(Call &n) {
  n.ignore({"padding_idx", "scale_grad_by_freq", "sparse"});
  return take(n.input("weight"), n.input("indices"), 0);
}

} // namespace

std::vector<Rule> indexing_rules() {
  return {
      {"aten.embedding", import_embedding},
      {"aten.gather",
       [](Call &n) -> Results {
         return take_from_corner(n.input(), n.input("index"), n.axis("dim", n.input().rank()));
       }},
  };
}

} // namespace sartor::torch
