// Which ops of a graph get quantised.
#pragma once

#include "graph/rewrite.h"

#include <unordered_set>

namespace sartor::quantizer {

/// A convolution, a matrix product or an embedding, with constant weights.
struct Layer {
  /// `constant_of` gives a tensor's value, where it depends on no input.
  static std::optional<Layer>
  of(const Node &node, const std::function<std::optional<Array>(const Tensor &)> &constant_of);

  Array weights;
  /// Of the weights: that of the channels of the result, and that of the sums.
  int64_t column_axis, depth_axis;
  /// Where it has one with an element for each channel.
  std::optional<Array> bias = {};
  bool is_embedding = false;

  /// The operand that holds the weights.
  size_t place() const { return is_embedding ? 0 : 1; }
};
using Layers = std::unordered_map<const void *, Layer>;

/// The ops that compute on 8-bit codes: the float32 layers of the graph's body, and the ops that
/// have an integer form and lie between those, or between them and an output.
class IntegerOps {
public:
  IntegerOps(const Graph &graph, const Layers &layers,
             const std::function<bool(const Tensor &)> &is_constant);

  /// Whether `user` reads `x` rounded to codes.
  bool rounds(const Node &user, const Tensor &x) const;
  /// The tensor whose range the codes of `x` span. Ops that only move elements keep their codes.
  Tensor range_source(Tensor x) const;
  /// Each such tensor once.
  std::vector<Tensor> range_sources() const;

private:
  bool is_activation(const Tensor &x) const;
  bool is_member(const Tensor &x) const;

  std::vector<Node> nodes_;
  std::unordered_set<const void *> constants_, members_;
};

} // namespace sartor::quantizer
