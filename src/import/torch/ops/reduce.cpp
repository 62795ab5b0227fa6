// Reductions and scans.
#include "import/torch/rules.h"

namespace sartor::torch {
namespace {

/// No axes mean all, and a scalar has none.
Axes reduced_axes(Call &n, const Tensor &x) {
  Ints axes = n.integers("dim");
  return axes.empty() || x.rank() == 0 ? Axes() : Axes(axes);
}

template <Tensor (*Op)(const Operand &, const Axes &, bool)>
Results reduction(Call &n) {
  Tensor x = n.operand();
  return Op(x, reduced_axes(n, x), n.flag("keepdim"));
}

} // namespace

std::vector<Rule> reduce_rules() {
  return {
      {"aten.amax", reduction<max>},
      {"aten.amin", reduction<min>},
      {"aten.cumsum", [](Call &n) -> Results { return cumsum(n.operand(), n.integer("dim")); }},
      {"aten.mean", reduction<mean>},
      {"aten.sum", reduction<sum>},
  };
}

} // namespace sartor::torch
