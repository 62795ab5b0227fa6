#pragma once

#include "graph/ops.h"

namespace sartor {

/// The part that an op can play in a stitched region.
enum class Role : uint8_t {
  /// Stays outside: inputs, outputs, checks, constants and loops.
  outside,
  /// Becomes the strides of a load or a store. A `dequantize_load` is one that its product reads as
  /// codes.
  view,
  /// Gives each element from the matching elements of its operands, which it may compute itself.
  pointwise,
  /// Gives each element from its position, or from memory that it picks by position. It may
  /// compute the indices into a table of one axis itself.
  lookup,
  /// An anchor that reads each element once, and so may compute its operand itself.
  streaming_root,
  /// An anchor that reads elements again and again, and so wants its operands in memory.
  reusing_root,
  /// Stores each operand, which it may compute itself, into a part of its result.
  concat_like,
};

inline Role role_of(const Node &node) {
  if (node.def().traits.view || node.is<ops::DequantizeLoad>()) return Role::view;
  if (node.def().traits.elementwise) return Role::pointwise;
  if (node.is<ops::Take>() || node.is<ops::Iota>() || node.is<ops::Sizes>()) return Role::lookup;
  if (node.is<ops::Reduce>() || node.is<ops::Softmax>() || node.is<ops::LogSoftmax>() ||
      node.is<ops::LayerNormCore>() || node.is<ops::PrefixScan>())
    return Role::streaming_root;
  if (node.is<ops::BatchMatmul>() || node.is<ops::Convolve>() || node.is<ops::Pool>())
    return Role::reusing_root;
  if (node.is<ops::Concatenate>() || node.is<ops::PadConstant>() || node.is<ops::ScatterUpdate>() ||
      node.is<ops::Overwrite>())
    return Role::concat_like;
  return Role::outside;
}

inline bool is_contraction(const Node &node) {
  return node.is<ops::BatchMatmul>() || node.is<ops::Convolve>();
}

/// Whether the op, at any stage, is a matmul or a convolution, or a layer built around them.
inline bool is_contraction_layer(const Node &node) {
  using namespace ops;
  return contains(std::array{&BatchMatmul::def, &Matmul::def, &Gemm::def, &GroupedMatmul::def,
                             &Einsum::def, &IntegerMatmul::def, &Convolve::def, &Conv::def,
                             &ConvAdd::def, &ConvTranspose::def, &IntegerConv::def, &Attention::def,
                             &AttentionScores::def, &MixValues::def},
                  &node.def());
}

inline bool is_fusion_root(Role role) {
  return role == Role::streaming_root || role == Role::reusing_root;
}

} // namespace sartor
