// Decides which activations static int8 quantisation rounds.
#pragma once

#include "graph/node.h"

#include <unordered_set>

namespace sartor::quantizer {

/// The ops that compute on int8 values: the layers that `is_static` accepts, and the ops that have
/// an integer form and lie between those, or between them and an output.
class IntegerOps {
public:
  IntegerOps(const Graph &graph, const std::function<bool(const Node &)> &is_static,
             const std::function<bool(const Tensor &)> &is_constant);

  /// Whether `user` reads `x` quantised.
  bool rounds(const Node &user, const Tensor &x) const;
  /// The tensor whose range `x` is quantised over. Ops that only move elements keep their scale.
  Tensor range_source(Tensor x) const;
  /// Each quantised tensor once. They include the range sources for any subset of the layers.
  std::vector<Tensor> rounded_tensors() const;

private:
  bool is_activation(const Tensor &x) const;
  bool is_member(const Tensor &x) const;

  std::vector<Node> nodes_;
  std::unordered_set<const void *> constants_, members_;
};

} // namespace sartor::quantizer
