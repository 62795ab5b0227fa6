// Constant folding, and access to constants through view ops.
#pragma once

#include "graph/rewrite.h"

namespace sartor {

/// Whether `tensor` is a constant, or a static view of a constant that repeats no element.
bool is_constant(const Tensor &tensor);
/// The elements of a tensor for which `is_constant` holds. Each call evaluates the views again.
Array constant_value(const Tensor &tensor);

/// Replaces a primitive on constants by its value, unless evaluating it fails. Beyond 4096
/// elements, it also leaves an op that writes more than it reads, a matmul, convolution or pool,
/// and any view but a reshape: kernels and weight packing read such views in place.
Replacement fold_constant(const Node &node);

} // namespace sartor
