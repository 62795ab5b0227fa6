// Widens the layers that add the most error for their cost, by measurement.
#pragma once

#include "quantize/calibration.h"

namespace sartor::quantizer {

/// Quantises the model by `plan`, widens layers where the outputs are off, and throws if they are
/// still beyond the limits of `options`.
Quantization quantize_within_limits(const FloatModel &model, const PrecisionPlan &plan,
                                    const QuantizeOptions &options, const CompileCopy &compile);

} // namespace sartor::quantizer
