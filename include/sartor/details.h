// Metadata of a model's inputs and outputs.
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
  /// A classifier's class names. A float tensor has one element per class; an integer tensor holds
  /// indices into this list.
  std::vector<std::string> labels = {};
  /// For an input with symbolic sizes, the default shape that the model declares.
  std::vector<int64_t> usual_shape = {};

  bool operator==(const PortDetails &) const = default;
};

} // namespace sartor
