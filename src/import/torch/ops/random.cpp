// Random numbers and dropout.
#include "import/torch/rules.h"

namespace sartor::torch {
namespace {

Results import_dropout(Call &n) {
  Tensor x = n.input("input");
  double rate = n.real("p");
  // Outside training the op gives its input itself, and so shares its memory.
  if (!n.flag("train") || rate == 0) return n.first();
  return dropout(n.random_state(), x, rate)[0];
}

} // namespace

std::vector<Rule> random_rules() {
  return {
      {"aten.dropout", import_dropout},
  };
}

} // namespace sartor::torch
