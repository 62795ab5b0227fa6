#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace sartor {

/// What a model says of an input or an output, beyond its type.
struct PortDetails {
  /// For an image, which is a [1, channels, height, width] tensor of floats: "RGB", "BGR" or
  /// "grayscale". A run also takes such an input as uint8 [height, width, channels], in RGB order.
  std::string image = {};
  /// A classifier's classes. Floats have one element for each, and integers are positions in them.
  std::vector<std::string> labels = {};
  /// For an input with symbols, the shape that the model's author expects most.
  std::vector<int64_t> usual_shape = {};

  bool operator==(const PortDetails &) const = default;
};

} // namespace sartor
