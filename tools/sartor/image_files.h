#pragma once

#include "sartor/array.h"

#include <optional>

namespace sartor::cli {

/// The pixels of a PNG or a JPEG file as uint8 [height, width, 3], in RGB order. Empty for any
/// other file.
std::optional<Array> read_image_file(std::string_view bytes);

} // namespace sartor::cli
