// Turns tensor values into symbolic sizes.
#pragma once

#include "sartor/tensor.h"

namespace sartor {

/// Returns a new symbol for each element of `values`, an integer tensor of static size. A negative
/// element is a run-time error unless `may_be_negative` is set, as for a bound or an offset.
SARTOR_API Shape bind_sizes(const Tensor &values, bool may_be_negative = false,
                            std::source_location site = std::source_location::current());

} // namespace sartor
