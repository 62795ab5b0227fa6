// Constant folding, and access to constants through view ops.
#pragma once

#include "graph/rewrite.h"

namespace sartor {

/// Whether `tensor` is a constant, or a static view of a constant that repeats no element.
bool is_constant(const Tensor &tensor);
/// The elements of a tensor for which `is_constant` holds.
Array constant_value(const Tensor &tensor);

/// Replaces a node by its value, unless that would expand a splat, evaluate a large matmul,
/// convolution or pool, or copy a large weight only to rearrange it. Kernels and weight packing
/// read such views in place.
Replacement fold_constant(const Node &node);

} // namespace sartor
