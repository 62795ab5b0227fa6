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

Results continuous_elu(Node &n) {
  Tensor x = n.input(0);
  double alpha = n.real("alpha", 1);
  Tensor negative_part = minimum(expm1(x / alpha) * alpha, 0);
  return relu(x) + negative_part;
}

Results scaled_elu(Node &n) {
  return elu(n.input(0), n.real("alpha", 1.67326319217681884765625)) *
         n.real("gamma", 1.05070102214813232421875);
}

} // namespace

std::vector<Rule> activation_rules() {
  return {
      {"Celu", 12, continuous_elu},
      {"Elu", 6, [](Node &n) -> Results { return elu(n.input(0), n.real("alpha", 1)); }},
      {"Gelu", 20,
       [](Node &n) -> Results { return gelu(n.input(0), n.text("approximate", "none")); }},
      {"HardSigmoid", 6,
       [](Node &n) -> Results {
         return hard_sigmoid(n.input(0), n.real("alpha", 0.2), n.real("beta", 0.5));
       }},
      {"HardSwish", 14,
       [](Node &n) -> Results { return n.input(0) * hard_sigmoid(n.input(0), 1.0 / 6, 0.5); }},
      {"LeakyRelu", 6,
       [](Node &n) -> Results { return leaky_relu(n.input(0), n.real("alpha", 0.01)); }},
      {"LogSoftmax", 1, from_axis_on<log_softmax>},
      {"LogSoftmax", 13, along_axis<log_softmax>},
      {"Mish", 18, [](Node &n) -> Results { return n.input(0) * tanh(softplus(n.input(0))); }},
      {"PRelu", 7, [](Node &n) -> Results { return prelu(n.input(0), n.input(1)); }},
      {"Relu", 6, unary<relu>},
      {"Selu", 6, scaled_elu},
      {"Sigmoid", 6, unary<sigmoid>},
      {"Softmax", 1, from_axis_on<softmax>},
      {"Softmax", 13, along_axis<softmax>},
      {"Softplus", 1, unary<softplus>},
      {"Softsign", 1, unary<softsign>},
      {"Swish", 24,
       [](Node &n) -> Results { return n.input(0) * sigmoid(n.input(0) * n.real("alpha", 1)); }},
      {"ThresholdedRelu", 10,
       [](Node &n) -> Results {
         return where(greater(n.input(0), n.real("alpha", 1)), n.input(0), 0);
       }},
  };
}

} // namespace sartor::onnx
