#pragma once

#include "graph/rewrite.h"

namespace sartor {

/// Whether `tensor` is a constant, or views of one that repeat no element.
bool is_constant(const Tensor &tensor);
/// The elements of such a tensor.
Array constant_value(const Tensor &tensor);

/// Replaces a node by its value, unless that would expand a splat or copy a large weight just to
/// rearrange it. Kernels, and the packing of weights, read such views in place.
Replacement fold_constant(const Node &node);

} // namespace sartor
