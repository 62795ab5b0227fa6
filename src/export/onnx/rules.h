// The rules that export each op to ONNX. A composite op that no rule matches is decomposed.
#pragma once

#include "export/onnx/emitter.h"

namespace sartor::onnx_out {

struct Rule {
  const OpDef &def;
  /// Whether the rule matches a node. Null if it matches every node of this op.
  std::function<bool(const Node &)> suits;
  /// A rule has one of these: `emit` writes ONNX nodes, and `lower` replaces the node by other
  /// graph ops.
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

/// Whether `x` has a type for which runtimes implement all of ONNX's neural-network ops.
inline bool is_common_float(const Tensor &x) {
  return x.dtype() == DType::float32 || x.dtype() == DType::float16;
}

/// Writes each node of `block` in the current graph.
void emit_block(Emitter &e, const Block &block);

// One table for each source file. The first rule that matches a node is used.
std::vector<Rule> control_rules();
std::vector<Rule> elementwise_rules();
std::vector<Rule> layer_rules();
std::vector<Rule> movement_rules();
std::vector<Rule> reducing_rules();
std::vector<Rule> window_rules();

} // namespace sartor::onnx_out
