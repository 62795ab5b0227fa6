// Shape inference for cropping.
#pragma once

#include "sartor/dim.h"

namespace sartor {

/// The shape that `crop` gives. Also adds the op's requirements on the sizes.
Shape cropped_shape(Shape shape, const Shape &before, const Shape &after);

} // namespace sartor
