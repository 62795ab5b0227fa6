// The builder of the `einsum` op.
#pragma once

#include "sartor/tensor.h"

namespace sartor {

/// Sums products over the axes that `subscripts` labels, in NumPy's notation.
SARTOR_API Tensor einsum(const std::string &subscripts, const std::vector<Tensor> &operands,
                         std::source_location site = std::source_location::current());

} // namespace sartor
