// Ops that TOSA lacks, built from others that it has.
#pragma once

#include "graph/rules.h"

namespace sartor::tosa {

constexpr double infinity = std::numeric_limits<double>::infinity();

/// The first results of a convolution or a pooling. Data that no window was meant to reach may have
/// given more.
Tensor cut_to(const Tensor &x, const Shape &shape);

Tensor expand_power(const Tensor &x, const Tensor &exponent);
Tensor expand_arctan2(const Tensor &y, const Tensor &x);
Tensor expand_prefix_scan(const ops::PrefixScan &op);
Tensor expand_windows(const ops::SlidingWindows &op);
Tensor expand_pool(const ops::Pool &op);

// These take time and room that grow faster than their operands, and refuse large ones.
Tensor expand_matmul(const Tensor &a, const Tensor &b);
Tensor expand_order(const ops::OrderRows &op);
Tensor expand_scatter_update(const ops::ScatterUpdate &op);
Tensor expand_fourier(const ops::FourierRows &op);

} // namespace sartor::tosa
