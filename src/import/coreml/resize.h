// The source coordinates of Core ML's sampling modes, for resizing and cropping.
#pragma once

#include "graph/spatial/interpolation.h"
#include "import/coreml/rules.h"

namespace sartor::coreml {

/// The op's `sampling_mode` parameter, such as "ALIGN_CORNERS"; "DEFAULT" if it is omitted.
std::string sampling_mode(Call &n);
/// The coordinates of `count` sample points, along a last axis, between a pixel at 0 and a pixel at
/// `span`.
Tensor sample_points(const std::string &mode, const Tensor &span, const Dim &count);

/// Computes the same sum as `blend` in graph/spatial/interpolation.h, from public ops only, so that
/// the graph can be saved. The number of taps must be constant.
Tensor weighted_sum(const Tensor &x, int64_t axis, const Taps &taps);

} // namespace sartor::coreml
