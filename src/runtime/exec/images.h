// From rows of pixels to the tensors that image inputs are.
#pragma once

#include "runtime/exec/function.h"

namespace sartor {

/// `inputs`, with planes of floats in place of the pixels that are given for an image.
NamedValues with_planar_images(NamedValues inputs, const Signature &signature);

} // namespace sartor
