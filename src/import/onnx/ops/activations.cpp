#include "import/onnx/precision.h"
#include "import/onnx/rules.h"

namespace sartor::onnx {
namespace {

using AlongAxis = Tensor (*)(const Operand &, int64_t);

template <AlongAxis op>
Results along_axis(Node &n) {
  return op(n.input(0), n.integer("axis", -1));
}

/// Before opset 13, the op spans its axis and all later ones.
template <AlongAxis op>
Results from_axis_on(Node &n) {
  Tensor x = n.input(0);
  return reshape(op(flatten_from(x, n.integer("axis", 1)), -1), x.shape());
}

using Formula = Tensor (*)(Node &, const Tensor &);

template <Formula formula>
Results rounded_once(Node &n) {
  Tensor x = n.input(0);
  return converted(formula(n, in_working_type(x)), x.dtype());
}

Tensor continuous_elu(Node &n, const Tensor &x) {
  double alpha = n.real("alpha", 1);
  if (alpha == 0) fail("alpha must not be 0, got 0");
  Tensor negative_part = minimum(expm1(x / alpha) * alpha, 0);
  return relu(x) + negative_part;
}

Tensor scaled_elu(Node &n, const Tensor &x) {
  return elu(x, n.real("alpha", 1.67326319217681884765625)) *
         n.real("gamma", 1.05070102214813232421875);
}

Tensor mish(Node &, const Tensor &x) { return x * tanh(softplus(x)); }
Tensor swish(Node &n, const Tensor &x) { return x * sigmoid(x * n.real("alpha", 1)); }
Tensor gelu_of(Node &n, const Tensor &x) { return gelu(x, n.text("approximate", "none")); }

/// Input 1 times an activation of input 0, which do not broadcast.
template <Formula activation>
Tensor gated(Node &n, const Tensor &gate) {
  Tensor value = ensure_shape(ensure_dtype(n.input(1), n.input(0).dtype()), gate.shape());
  Tensor active = activation(n, gate);
  return active * in_working_type(value);
}

Tensor shrunk(Node &n, const Tensor &given) {
  // The attributes may have fractions even for integers.
  Tensor x = is_integer(given.dtype()) ? astype(given, DType::float64) : given;
  double threshold = n.real("lambd", 0.5);
  double bias = n.real("bias", 0);
  Tensor lowered = x - bias;
  Tensor above = where(greater(x, threshold), lowered, 0);
  Tensor raised = x + bias;
  return where(less(x, -threshold), raised, above);
}

} // namespace

std::vector<Rule> activation_rules() {
  return {
      {"Celu", 12, rounded_once<continuous_elu>},
      {"Elu", 6, [](Node &n) -> Results { return elu(n.input(0), n.real("alpha", 1)); }},
      {"GeGLU", 29, rounded_once<gated<gelu_of>>},
      {"Gelu", 20, [](Node &n) -> Results { return gelu_of(n, n.input(0)); }},
      {"HardSigmoid", 6,
       [](Node &n) -> Results {
         return hard_sigmoid(n.input(0), n.real("alpha", 0.2), n.real("beta", 0.5));
       }},
      {"HardSwish", 14, unary<hard_swish>},
      {"LeakyRelu", 6,
       [](Node &n) -> Results { return leaky_relu(n.input(0), n.real("alpha", 0.01)); }},
      {"LogSoftmax", 1, from_axis_on<log_softmax>},
      {"LogSoftmax", 13, along_axis<log_softmax>},
      {"Mish", 18, rounded_once<mish>},
      {"PRelu", 7, [](Node &n) -> Results { return prelu(n.input(0), n.input(1)); }},
      {"Relu", 6, unary<relu>},
      {"Selu", 6, rounded_once<scaled_elu>},
      {"Shrink", 9, rounded_once<shrunk>},
      {"Sigmoid", 6, unary<sigmoid>},
      {"Softmax", 1, from_axis_on<softmax>},
      {"Softmax", 13, along_axis<softmax>},
      {"Softplus", 1, unary<softplus>},
      {"Softsign", 1, unary<softsign>},
      {"SwiGLU", 28, rounded_once<gated<swish>>},
      {"Swish", 24, rounded_once<swish>},
      // Before opset 10 it was experimental, with the same meaning.
      {"ThresholdedRelu", 1,
       [](Node &n) -> Results { return thresholded_relu(n.input(0), n.real("alpha", 1)); }},
  };
}

} // namespace sartor::onnx
