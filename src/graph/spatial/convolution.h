// Chooses how to decompose a convolution.
#pragma once

#include "graph/rules.h"

namespace sartor {

/// Builds the result of `op`: as the `convolve` primitive, or in a form that suits its shapes
/// better.
Tensor build_convolution(const ops::Convolve &op);

} // namespace sartor
