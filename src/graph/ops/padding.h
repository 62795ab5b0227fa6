#pragma once

#include "sartor/dim.h"

namespace sartor {

/// What `crop` leaves of a shape, with its requirements.
Shape cropped_shape(Shape shape, const Shape &before, const Shape &after);

} // namespace sartor
