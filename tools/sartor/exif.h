#pragma once

#include "sartor/array.h"

namespace sartor::cli {

/// Turns and mirrors uint8 [height, width, channels] as the orientation in `exif` says. That starts
/// with its TIFF header. Without a valid orientation the pixels stay as they are, as in a viewer.
Array upright(const Array &pixels, std::string_view exif);

} // namespace sartor::cli
