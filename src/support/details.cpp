#include "support/details.h"

#include "support/message.h"
#include "support/shape/shape.h"

namespace sartor {
namespace {

void expect_image(const TensorType &type, const std::string &image) {
  if (image != "RGB" && image != "BGR" && image != "grayscale")
    fail("image must be \"RGB\", \"BGR\" or \"grayscale\", got ", quote(image));
  int64_t channels = image == "grayscale" ? 1 : 3;
  if (!type.is_tensor() || !is_float(type.dtype) || type.shape.size() != 4 ||
      (type.shape[1].is_constant() && type.shape[1] != channels))
    fail("expected floats of the shape [1, ", channels, ", height, width] for an image in ", image,
         ", got ", type);
}

void expect_usual_shape(const TensorType &type, const Ints &usual) {
  auto fits = [](const Dim &size, int64_t value) {
    return value >= 0 && (!size.is_constant() || size == value);
  };
  if (!std::ranges::equal(type.shape, usual, fits))
    fail("the usual shape must be one of ", type, ", got ", usual);
}

} // namespace

const Port &find_port(const std::vector<Port> &ports, std::string_view name) {
  if (auto port = std::ranges::find(ports, name, &Port::name); port != ports.end()) return *port;
  std::vector<std::string> names;
  names.reserve(ports.size());
  for (const Port &port : ports) names.push_back(quote(port.name));
  fail("expected one of the inputs and outputs ", names, ", got ", quote(name));
}

PortDetails find_details(const DetailsByPort &details, const std::vector<Port> &ports,
                         const std::string &name) {
  auto entry = details.find(find_port(ports, name).name);
  return entry == details.end() ? PortDetails() : entry->second;
}

void expect_details(const Port &port, const PortDetails &details) {
  in_context(quote(port.name), [&] {
    if (!details.image.empty()) expect_image(port.type, details.image);
    if (!details.usual_shape.empty()) expect_usual_shape(port.type, details.usual_shape);
  });
}

} // namespace sartor
