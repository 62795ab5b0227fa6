// Support for element types that kernels cannot compute on (see `is_native`). Kernels only move and
// convert such elements; any other op on them decomposes into ops on native types.
#pragma once

#include "graph/node.h"

namespace sartor {

/// Throws for arithmetic on a storage type (see `is_storage`), and for a complex operand of an op
/// that computes on it and has no `complex_rule`.
void expect_supported_type(const OpDef &def, const OperandDef &operand, const Tensor &tensor);

/// Converts `x` to the native type that its arithmetic uses. For a transposed weight, the
/// conversion goes before the transpose, so that weight packing can still absorb the transpose.
Tensor widened(const Tensor &x);

/// Whether the node computes on a type that is not native. No back end may keep such a node.
bool needs_native_types(const Node &node);
/// Whether the node has a decomposition: it is a composite, or needs native types.
inline bool decomposes(const Node &node) {
  return node.def().traits.composite || needs_native_types(node);
}
/// Builds the decomposition of such a node. An op on float16 becomes the same op on float32 between
/// conversions, so a composite rounds only once, and its own rule never sees float16.
std::vector<Tensor> decomposition_of(const Node &node);

using ComplexRule = Tensor (*)(const Node &);
/// The op's expansion into real and imaginary parts, or null. Defined in ops/complex.cpp.
ComplexRule complex_rule(const OpDef &def);

} // namespace sartor
