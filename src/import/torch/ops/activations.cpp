// Activations and softmax.
#include "import/torch/rules.h"

namespace sartor::torch {
namespace {

Results import_hardtanh(Call &n) {
  Tensor x = n.operand();
  return clip(x, n.real("min_val", -1), n.real("max_val", 1));
}

template <Tensor (*Op)(const Operand &, int64_t)>
Results along_dim(Call &n) {
  n.ignore({"half_to_float"});
  Tensor x = n.operand();
  int64_t axis = n.axis("dim", x.rank());
  return x.rank() > 0 ? Op(x, axis) : reshape(Op(reshape(x, {1}), 0), {});
}

} // namespace

std::vector<Rule> activation_rules() {
  return {
      {"aten._log_softmax", along_dim<log_softmax>},
      {"aten._softmax", along_dim<softmax>},
      {"aten.gelu",
       [](Call &n) -> Results { return gelu(n.operand(), n.text("approximate", "none")); }},
      {"aten.hardsigmoid",
       [](Call &n) -> Results { return hard_sigmoid(n.operand(), 1.0 / 6, 0.5); }},
      {"aten.hardswish", [](Call &n) -> Results { return hard_swish(n.operand()); }},
      {"aten.hardtanh", import_hardtanh},
      {"aten.leaky_relu",
       [](Call &n) -> Results { return leaky_relu(n.operand(), n.real("negative_slope", 0.01)); }},
      {"aten.log_softmax", along_dim<log_softmax>},
      {"aten.relu", [](Call &n) -> Results { return relu(n.operand()); }},
      {"aten.relu6", [](Call &n) -> Results { return relu6(n.operand()); }},
      {"aten.silu", [](Call &n) -> Results { return silu(n.operand()); }},
      {"aten.softmax", along_dim<softmax>},
  };
}

} // namespace sartor::torch
