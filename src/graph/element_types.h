// How ops take the element types that kernels have no arithmetic on. Those are only moved and
// converted; any other op on them stands for ops on native types.
#pragma once

#include "graph/node.h"

namespace sartor {

/// Refuses arithmetic on a storage type, and complex numbers in an op that has no rule for them.
void expect_supported_type(const OpDef &def, const OperandDef &operand, const Tensor &tensor);

/// `x` in the native type that its arithmetic uses. A weight is converted before it is transposed,
/// so that the transpose stays with the packer.
Tensor widened(const Tensor &x);

/// Whether the node computes on a type that is not native. No back end may keep such a node.
bool needs_native_types(const Node &node);
/// Whether the node stands for others: it is a composite, or needs native types.
inline bool decomposes(const Node &node) {
  return node.def().traits.composite || needs_native_types(node);
}
/// Builds what such a node stands for. An op on float16 becomes the same op on float32 between
/// conversions, so a composite rounds once, and its own rule never meets the narrow type.
std::vector<Tensor> decomposition_of(const Node &node);

using ComplexRule = Tensor (*)(const Node &);
/// How the op works on real and imaginary parts, or null. Defined with the complex ops.
ComplexRule complex_rule(const OpDef &def);

} // namespace sartor
