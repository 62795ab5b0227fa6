// Decides which activations are quantised in static int8 quantisation.
#pragma once

#include "graph/node.h"

#include <unordered_set>

namespace sartor::quantizer {

/// The ops that compute on int8 values: the layers (see layers.h) that `is_static` accepts, and the
/// ops with an integer form that lie between two such layers, or between such a layer and an
/// output. Ops inside branches and loops are never included.
class IntegerOps {
public:
  IntegerOps(const Graph &graph, const std::function<bool(const Node &)> &is_static,
             const std::function<bool(const Tensor &)> &is_constant);

  /// Whether `user` reads `x` quantised. It does not if it fuses into the producer of `x`, as a
  /// ReLU or a bias does.
  bool rounds(const Node &user, const Tensor &x) const;
  /// The tensor whose calibrated range sets the scale of `x`. Ops that only move elements keep
  /// their operand's scale.
  Tensor range_source(Tensor x) const;
  /// The quantised tensors, without duplicates. They include the range sources for any subset of
  /// the layers.
  std::vector<Tensor> rounded_tensors() const;

private:
  bool is_activation(const Tensor &x) const;
  /// Whether one of the integer ops produces `x`.
  bool is_member(const Tensor &x) const;

  std::vector<Node> nodes_;
  std::unordered_set<const void *> constants_, members_;
};

} // namespace sartor::quantizer
