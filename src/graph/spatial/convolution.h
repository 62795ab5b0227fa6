#pragma once

#include "graph/rules.h"

namespace sartor {

/// Builds what `op` gives, by that primitive or in a way that suits its shapes better.
Tensor build_convolution(const ops::Convolve &op);

} // namespace sartor
