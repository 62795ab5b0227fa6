// Classifies ops for fusion. A stitched region is a group of ops, held in a `stitched` op, that
// becomes one kernel. It has at most one fusion root: the op, such as a matmul or a reduction, that
// determines the kernel's loop nest.
#pragma once

#include "graph/ops.h"

namespace sartor {

/// The part that an op can play in a stitched region.
enum class Role : uint8_t {
  /// Never in a region: inputs, outputs, checks, constants, control flow and runtime ops.
  outside,
  /// Becomes the strides of a load or a store. A `dequantize_load` counts as a view, because the
  /// matmul or convolution that uses it reads the quantised values directly.
  view,
  /// An elementwise op. Its operands' producers can be fused in.
  pointwise,
  /// Computes each element from its position, or gathers it from memory. The producer of the
  /// indices can be fused in if the table has one axis.
  lookup,
  /// A fusion root that reads each input element once, so its operand's producer can be fused in.
  streaming_root,
  /// A fusion root that reads input elements many times, so its operands must be in memory.
  reusing_root,
  /// Stores each operand into a part of its result. The operands' producers can be fused in.
  concat_like,
};

/// The two operands of a `batch_matmul` or a `quantized_matmul`. Empty for any other op.
inline std::optional<ops::BatchMatmul> as_matmul(const Node &node) {
  auto op = node.as<ops::QuantizedMatmul>();
  return op ? ops::BatchMatmul{op->x, op->weights} : node.as<ops::BatchMatmul>();
}

inline bool is_contraction(const Node &node) {
  return node.is<ops::BatchMatmul>() || node.is<ops::QuantizedMatmul>() || node.is<ops::Convolve>();
}

inline bool is_recurrence(const Node &node) {
  return node.is<ops::RecurrenceCore>() || node.is<ops::RecurrenceGradient>();
}

inline Role role_of(const Node &node) {
  if (node.def().traits.view || node.is<ops::DequantizeLoad>()) return Role::view;
  if (node.def().traits.elementwise) return Role::pointwise;
  if (node.is<ops::Take>() || node.is<ops::Iota>() || node.is<ops::Sizes>()) return Role::lookup;
  if (node.is<ops::Reduce>() || node.is<ops::Softmax>() || node.is<ops::LogSoftmax>() ||
      node.is<ops::LayerNormCore>() || node.is<ops::RmsNormCore>() || node.is<ops::PrefixScan>())
    return Role::streaming_root;
  if (is_contraction(node) || node.is<ops::Pool>() || node.is<ops::AttentionCore>() ||
      is_recurrence(node))
    return Role::reusing_root;
  if (node.is<ops::Concatenate>() || node.is<ops::PadConstant>() || node.is<ops::ScatterUpdate>() ||
      node.is<ops::Overwrite>())
    return Role::concat_like;
  return Role::outside;
}

/// Whether the op is a matmul or a convolution, or a composite op that decomposes into them.
inline bool is_contraction_layer(const Node &node) {
  using namespace ops;
  return contains(std::array{&BatchMatmul::def, &Matmul::def, &Gemm::def, &GroupedMatmul::def,
                             &Einsum::def, &IntegerMatmul::def, &Convolve::def, &Conv::def,
                             &ConvAdd::def, &ConvTranspose::def, &IntegerConv::def, &Attention::def,
                             &AttentionCore::def, &AttentionScores::def, &MixValues::def},
                  &node.def());
}

/// Whether the op stands for generated kernels: a stitched region, or a fusion group of them.
inline bool is_kernel(const Node &node) {
  return node.is<ops::Stitched>() || node.is<ops::FusionGroup>();
}

inline bool is_fusion_root(Role role) {
  return role == Role::streaming_root || role == Role::reusing_root;
}

} // namespace sartor
