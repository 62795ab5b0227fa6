#pragma once

#include "sartor/array.h"

#include <filesystem>
#include <optional>

namespace sartor::cli {

/// The pixels of a PNG or a JPEG file as uint8 [height, width, 3], in RGB order, and turned as its
/// EXIF orientation says. Empty for any other file. `path` is for warnings.
std::optional<Array> read_image_file(std::string_view bytes, const std::filesystem::path &path);

} // namespace sartor::cli
