// The activations of recurrent ops, which an attribute lists as text.
#pragma once

#include "sartor/tensor.h"

#include <functional>

namespace sartor {

struct GateActivation {
  Tensor operator()(const Tensor &x) const;
  bool operator==(const GateActivation &) const = default;

  std::string_view name;
  std::vector<double> parameters;
};

/// Reads a list such as "hard_sigmoid(0.2, 0.5) tanh". Spaces, commas and brackets only separate.
/// Throws for an unknown name or a missing parameter.
std::vector<GateActivation> parse_activations(std::string_view text);

/// The elementwise part of an LSTM's step, however its matmuls are computed.
struct LstmUpdate {
  /// Returns the next hidden and cell states. `gates(i)` supplies the pre-activation of the input
  /// (0), output (1) or forget gate (2), or of the candidate (3).
  std::vector<Tensor> operator()(const std::function<Tensor(int64_t)> &gates,
                                 const Tensor &cell) const;

  /// The activations of the gates, of the candidate and of the cell state.
  std::vector<GateActivation> activations;
  /// The factors of the cell state in the input, output and forget gates, or empty.
  std::vector<Tensor> peepholes;
  /// Clips pre-activations to [-limit, limit]; 0 disables clipping.
  double limit;
  /// Whether the forget gate is 1 minus the input gate.
  bool coupled;
};

} // namespace sartor
