// Chooses how to decompose a convolution.
#pragma once

#include "graph/rules.h"

namespace sartor {

/// Builds the result of `op`, normally as the `convolve` primitive. With too few output channels to
/// fill a vector, it may build a 1x1 convolution for all taps at once, and add the shifted results.
Tensor build_convolution(const ops::Convolve &op);

} // namespace sartor
