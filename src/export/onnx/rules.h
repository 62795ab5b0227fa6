// How each op becomes ONNX. A composite that no rule suits is decomposed.
#pragma once

#include "export/onnx/emitter.h"

namespace sartor::onnx_out {

struct Rule {
  const OpDef &def;
  /// Null where it suits every such node.
  std::function<bool(const Node &)> suits;
  /// Either writes the node, or else builds other ops that stand for it.
  std::function<Values(Emitter &, const Node &)> emit;
  std::function<std::vector<Tensor>(const Node &)> lower = nullptr;
};

inline Values as_values(Value value) { return {std::move(value)}; }
inline Values as_values(Values values) { return values; }

/// `emit` takes the emitter, the op's arguments by name, and the node.
template <typename Op, typename Emit, typename Suits>
Rule rule(Suits suits, Emit emit) {
  return {Op::def, [=](const Node &node) { return suits(Op::read(node.args())); },
          [=](Emitter &e, const Node &node) {
            return as_values(emit(e, Op::read(node.args()), node));
          }};
}

template <typename Op, typename Emit>
Rule rule(Emit emit) {
  return rule<Op>([](const Op &) { return true; }, emit);
}

template <typename Op>
Rule lowering(Tensor (*lower)(const Op &)) {
  return {Op::def, nullptr, nullptr,
          [=](const Node &node) { return std::vector{lower(Op::read(node.args()))}; }};
}

/// The types for which runtimes have all of ONNX's neural-network ops.
inline bool is_common_float(const Tensor &x) {
  return x.dtype() == DType::float32 || x.dtype() == DType::float16;
}

/// Writes each node of `block` in the current graph.
void emit_block(Emitter &e, const Block &block);

// One table for each file. The first rule that suits a node is taken.
std::vector<Rule> control_rules();
std::vector<Rule> elementwise_rules();
std::vector<Rule> layer_rules();
std::vector<Rule> movement_rules();
std::vector<Rule> reducing_rules();
std::vector<Rule> window_rules();

} // namespace sartor::onnx_out
