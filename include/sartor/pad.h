// The builder of the `pad` op.
#pragma once

#include "sartor/tensor.h"

namespace sartor {

struct PadWidth {
  Dim before;
  Dim after;
};

/// Adds elements before and after each axis. `pad_width` has an entry for each axis, or one for
/// all. `mode` is "constant", "edge", "reflect", "symmetric" or "wrap", as in NumPy.
SARTOR_API Tensor pad(const Tensor &x, const std::vector<PadWidth> &pad_width,
                      const std::string &mode = "constant", const Operand &constant_values = 0,
                      std::source_location site = std::source_location::current());

} // namespace sartor
