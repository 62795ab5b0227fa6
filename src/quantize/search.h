// Mixed-precision search: measures each layer's error, and raises the precision of ("widens") the
// layers that add the most error for their cost.
#pragma once

#include "quantize/calibration.h"

namespace sartor::quantizer {

/// Quantises the model by `plan`, and widens layers if the output error is too high. Throws if the
/// error still exceeds the limits in `options`.
Quantization quantize_within_limits(const FloatModel &model, const PrecisionPlan &plan,
                                    const QuantizeOptions &options, const CompileCopy &compile);

} // namespace sartor::quantizer
