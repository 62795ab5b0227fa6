// Where Core ML's sampling modes read, for resizing and for cropping.
#pragma once

#include "graph/spatial/interpolation.h"
#include "import/coreml/rules.h"

namespace sartor::coreml {

std::string sampling_mode(Call &n);
/// Along a last axis, `count` points between two pixels that are `span` apart, from 0 at the first.
Tensor sample_points(const std::string &mode, const Tensor &span, const Dim &count);

/// What `blend` gives, in ops that a saved graph can hold.
Tensor weighted_sum(const Tensor &x, int64_t axis, const Taps &taps);

} // namespace sartor::coreml
