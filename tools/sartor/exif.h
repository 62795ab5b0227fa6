// Applies an image's EXIF orientation.
#pragma once

#include "sartor/array.h"

namespace sartor::cli {

/// Rotates and mirrors uint8 [height, width, channels] by the orientation in `exif`, which starts
/// at the TIFF header. Without a valid orientation the pixels are unchanged, as in a viewer.
Array upright(const Array &pixels, std::string_view exif);

} // namespace sartor::cli
