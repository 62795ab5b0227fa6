// Ops that make a tensor from numbers.
#include "import/torch/rules.h"

namespace sartor::torch {
namespace {

/// The `size` argument, or else the shape of `self`.
Shape created_shape(Call &n) {
  n.ignore({"self"});
  return n.has("size") ? n.sizes("size") : n.input().shape();
}

template <int64_t Number>
Results filled_with(Call &n) {
  return broadcast_to(number_tensor(n.graph, Value::of_integer(Number), n.result_type()),
                      created_shape(n));
}

Results import_full(Call &n) {
  return broadcast_to(n.converted(n.has("value") ? "value" : "fill_value", n.result_type()),
                      created_shape(n));
}

Results import_arange(Call &n) {
  Dim start = n.size("start", 0), end = n.size("end");
  int64_t step = n.integer("step", 1);
  Dim count = Dim::max((end - start + step - (step > 0 ? 1 : -1)) / step, 0);
  Tensor steps = iota(n.graph, count);
  return start == 0 && step == 1 ? steps : steps * step + start;
}

} // namespace

std::vector<Rule> creation_rules() {
  return {
      {"aten.arange", import_arange},
      {"aten.empty", filled_with<0>},
      {"aten.empty_like", filled_with<0>},
      {"aten.fill", import_full},
      {"aten.full", import_full},
      {"aten.full_like", import_full},
      {"aten.new_empty", filled_with<0>},
      {"aten.new_full", import_full},
      {"aten.new_ones", filled_with<1>},
      {"aten.new_zeros", filled_with<0>},
      {"aten.ones", filled_with<1>},
      {"aten.ones_like", filled_with<1>},
      {"aten.scalar_tensor", [](Call &n) -> Results { return n.converted("s", n.result_type()); }},
      {"aten.zero", filled_with<0>},
      {"aten.zeros", filled_with<0>},
      {"aten.zeros_like", filled_with<0>},
  };
}

} // namespace sartor::torch
