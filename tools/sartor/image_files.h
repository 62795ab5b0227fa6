// Decodes PNG and JPEG input files.
#pragma once

#include "sartor/array.h"

#include <filesystem>
#include <optional>

namespace sartor::cli {

/// The pixels of a PNG or JPEG file as uint8 [height, width, 3] in RGB order, with the EXIF
/// orientation applied. Empty for any other file. `path` is used in warnings. Throws if the image
/// is truncated or too large, or cannot be decoded.
std::optional<Array> read_image_file(std::string_view bytes, const std::filesystem::path &path);

} // namespace sartor::cli
