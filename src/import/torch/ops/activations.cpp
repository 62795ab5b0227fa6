// Activations and softmax.
#include "import/torch/rules.h"

namespace sartor::torch {
namespace {

Results import_hardtanh(Call &n) {
  Tensor x = n.operand();
  if (is_float(x.dtype())) return clip(x, n.real("min_val", -1), n.real("max_val", 1));
  Tensor low = n.operand("min_val", -1);
  return clip(x, low, n.operand("max_val", 1));
}

Tensor scaled_elu(const Tensor &x, double alpha, double scale, double input_scale) {
  Tensor y;
  if (input_scale == 1) {
    y = elu(x, alpha);
  } else {
    y = expm1(x * input_scale) * alpha;
    y = where(greater(x, 0), x, y);
  }
  return scale == 1 ? y : y * scale;
}

Results import_elu(Call &n) {
  return scaled_elu(n.operand(), n.real("alpha", 1), n.real("scale", 1), n.real("input_scale", 1));
}

Results import_celu(Call &n) {
  double alpha = n.real("alpha", 1);
  return scaled_elu(n.operand(), alpha, 1, 1 / alpha);
}

Results import_softplus(Call &n) {
  Tensor x = n.operand();
  double beta = n.real("beta", 1), threshold = n.real("threshold", 20);
  // From 20 on, softplus(x) is x in float32.
  if (beta == 1 && threshold >= 20 && x.dtype() == DType::float32) return softplus(x);
  Tensor scaled = x * beta, smooth = softplus(scaled) / beta;
  return where(greater(scaled, threshold), x, smooth);
}

Results import_mish(Call &n) {
  Tensor x = n.operand();
  return x * tanh(softplus(x));
}

Results import_prelu(Call &n) {
  Tensor x = n.operand();
  Shape shape(x.rank(), 1);
  if (x.rank() > 1) shape[1] = -1;
  return prelu(x, reshape(n.operand("weight"), shape));
}

Results import_prelu_kernel(Call &n) {
  Tensor x = n.operand();
  return prelu(x, n.operand("weight"));
}

/// The second result is for the backward pass.
Results import_log_sigmoid(Call &n) {
  Tensor x = n.operand();
  return Tensors{-softplus(-x), n.needs(1) ? exp(-abs(x)) : Tensor()};
}

Results import_glu(Call &n) {
  Tensors halves = split(n.operand(), 2, n.integer("dim", -1));
  return halves[0] * sigmoid(halves[1]);
}

Results import_threshold(Call &n) {
  Tensor x = n.operand(), is_below = less_equal(x, n.operand("threshold"));
  return where(is_below, n.operand("value"), x);
}

Results import_hardshrink(Call &n) {
  Tensor x = n.operand();
  return where(less_equal(abs(x), n.real("lambd", 0.5)), 0, x);
}

Results import_softshrink(Call &n) {
  Tensor x = n.operand();
  double limit = n.real("lambd", 0.5);
  return x - clip(x, -limit, limit);
}

/// Where the softmax has no number to take, this gives zeros.
Tensor safe_softmax(const Operand &x, int64_t axis) {
  Tensor is_empty = all(equal(x, -INFINITY), axis, true);
  return where(is_empty, 0, softmax(x, axis));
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
      {"aten._prelu_kernel", import_prelu_kernel},
      {"aten._safe_softmax", along_dim<safe_softmax>},
      {"aten._softmax", along_dim<softmax>},
      {"aten.celu", import_celu},
      {"aten.elu", import_elu},
      {"aten.gelu",
       [](Call &n) -> Results { return gelu(n.operand(), n.text("approximate", "none")); }},
      {"aten.glu", import_glu},
      {"aten.hardshrink", import_hardshrink},
      {"aten.hardsigmoid",
       [](Call &n) -> Results { return hard_sigmoid(n.operand(), 1.0 / 6, 0.5); }},
      {"aten.hardswish", [](Call &n) -> Results { return hard_swish(n.operand()); }},
      {"aten.hardtanh", import_hardtanh},
      {"aten.leaky_relu",
       [](Call &n) -> Results { return leaky_relu(n.operand(), n.real("negative_slope", 0.01)); }},
      {"aten.log_sigmoid", import_log_sigmoid},
      {"aten.log_sigmoid_forward", import_log_sigmoid},
      {"aten.log_softmax", along_dim<log_softmax>},
      {"aten.mish", import_mish},
      {"aten.prelu", import_prelu},
      {"aten.relu", [](Call &n) -> Results { return relu(n.operand()); }},
      {"aten.relu6", [](Call &n) -> Results { return relu6(n.operand()); }},
      {"aten.selu",
       [](Call &n) -> Results {
         return scaled_elu(n.operand(), 1.6732632423543772, 1.0507009873554805, 1);
       }},
      {"aten.silu", [](Call &n) -> Results { return silu(n.operand()); }},
      {"aten.softmax", along_dim<softmax>},
      {"aten.softplus", import_softplus},
      {"aten.softshrink", import_softshrink},
      {"aten.special_log_softmax", along_dim<log_softmax>},
      {"aten.special_softmax", along_dim<softmax>},
      {"aten.threshold", import_threshold},
  };
}

} // namespace sartor::torch
