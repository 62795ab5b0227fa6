// Converts interleaved pixels to the planar tensors that image inputs expect.
#pragma once

#include "runtime/exec/function.h"

namespace sartor {

/// Returns `inputs`, with the uint8 [height, width, channels] or [height, width] pixels of each
/// image input (see `PortDetails::image`) converted to its [1, channels, height, width] floats,
/// which keep the range 0 to 255. An array of rank 4 is left as it is. Throws if the pixels do not
/// fit the input; nothing is resized.
NamedValues with_planar_images(NamedValues inputs, const Signature &signature);

} // namespace sartor
