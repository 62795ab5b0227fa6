// Converts interleaved pixels to the planar tensors that image inputs expect.
#pragma once

#include "runtime/exec/function.h"

namespace sartor {

/// Returns `inputs`, with the pixels given for each image input replaced by planes of floats.
NamedValues with_planar_images(NamedValues inputs, const Signature &signature);

} // namespace sartor
