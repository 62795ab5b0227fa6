// Expansions of ops that TOSA lacks into graph ops that it can express. Sizes must be static.
#pragma once

#include "graph/rules.h"

namespace sartor::tosa {

constexpr double infinity = std::numeric_limits<double>::infinity();

/// Crops the result of a convolution or pooling to `shape`. Trailing data that no window should
/// reach may have produced extra outputs.
Tensor cut_to(const Tensor &x, const Shape &shape);

Tensor expand_power(const Tensor &x, const Tensor &exponent);
Tensor expand_arctan2(const Tensor &y, const Tensor &x);
Tensor expand_prefix_scan(const ops::PrefixScan &op);
Tensor expand_windows(const ops::SlidingWindows &op);
Tensor expand_pool(const ops::Pool &op);

// The time and memory of these expansions grow faster than their operands, so they reject large
// operands.
Tensor expand_matmul(const Tensor &a, const Tensor &b);
Tensor expand_order(const ops::OrderRows &op);
Tensor expand_scatter_update(const ops::ScatterUpdate &op);
Tensor expand_fourier(const ops::FourierRows &op);

} // namespace sartor::tosa
