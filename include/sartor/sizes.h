#pragma once

#include "sartor/tensor.h"

namespace sartor {

/// A new symbol for each element of an integer tensor that has a fixed number of them. Unless they
/// `may_be_negative`, as a bound or an offset may, a negative one fails the run.
SARTOR_API Shape bind_sizes(const Tensor &values, bool may_be_negative = false,
                            std::source_location site = std::source_location::current());

} // namespace sartor
