#include "sartor/exif.h"

namespace sartor::cli {
namespace {

/// The tag's value from the first directory, or 1, which means upright.
uint64_t exif_orientation(std::string_view exif) {
  constexpr uint64_t orientation_tag = 0x0112, long_type = 4, entry_bytes = 12;
  bool is_little_endian = exif.starts_with("II");
  if (!is_little_endian && !exif.starts_with("MM")) return 1;
  auto number = [&](uint64_t at, uint64_t bytes) {
    uint64_t value = 0;
    for (uint64_t i = 0; at + bytes <= exif.size() && i < bytes; ++i)
      value = value << 8 | static_cast<uint8_t>(exif[at + (is_little_endian ? bytes - 1 - i : i)]);
    return value;
  };
  uint64_t directory = number(4, 4);
  for (uint64_t i = 0, count = number(directory, 2); i < count; ++i)
    if (uint64_t entry = directory + 2 + i * entry_bytes; number(entry, 2) == orientation_tag)
      return number(entry + 8, number(entry + 2, 2) == long_type ? 4 : 2);
  return 1;
}

} // namespace

Array upright(const Array &pixels, std::string_view exif) {
  uint64_t orientation = exif_orientation(exif);
  if (orientation < 2 || orientation > 8) return pixels;
  // The stored image is flipped first, and then transposed.
  bool transposes = orientation >= 5;
  bool flips_columns = orientation == 2 || orientation == 3 || orientation >= 7;
  bool flips_rows = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  int64_t height = pixels.shape()[0], width = pixels.shape()[1], channels = pixels.shape()[2];
  Array result = Array::empty(DType::uint8,
                              {transposes ? width : height, transposes ? height : width, channels});
  for (int64_t y = 0; y < height; ++y)
    for (int64_t x = 0; x < width; ++x) {
      int64_t from =
          (flips_rows ? height - 1 - y : y) * width + (flips_columns ? width - 1 - x : x);
      int64_t to = transposes ? x * height + y : y * width + x;
      std::copy_n(pixels.bytes() + from * channels, channels, result.bytes() + to * channels);
    }
  return result;
}

} // namespace sartor::cli
