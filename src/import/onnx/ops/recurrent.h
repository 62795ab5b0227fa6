// The inputs, attributes and outputs that the recurrent ops of every domain share.
#pragma once

#include "import/onnx/rules.h"

namespace sartor::onnx {

/// The operands of a recurrent node. The tensors are time-major, whatever the node's `layout`.
class Recurrence {
public:
  /// `units_axis` is the axis of R that has the hidden size.
  explicit Recurrence(Node &n, int64_t units_axis = -1);

  /// The sum of both biases, or an empty handle if B is omitted.
  Tensor bias() const { return input_bias ? input_bias + recurrent_bias : Tensor(); }
  /// The initial state that is the node's input `index`, or an empty handle if it is omitted.
  Tensor state(size_t index) const { return steps_first(n_.optional_input(index)); }

  /// Reads the options of a cell with `activations` activation functions. Defined in recurrent.cpp.
  template <typename Options>
  Options options(size_t activations) const;
  LstmOptions lstm_options() const;

  /// The node's outputs, from the results of `rnn`, `gru` or `lstm`.
  Results outputs(std::vector<Tensor> results) const;

  /// ONNX's X, W, R, the two halves of B, and sequence_lens. The last three may be empty handles.
  Tensor x, weights, recurrent_weights, input_bias, recurrent_bias, lengths;

private:
  Tensor steps_first(const Tensor &tensor) const;

  Node &n_;
  int64_t layout_;
};

} // namespace sartor::onnx
