#include "runtime/exec/images.h"

#include "runtime/device/cpu/machine.h"
#include "support/dtype/element.h"
#include "support/message.h"

namespace sartor {
namespace {

/// Gray, gray and alpha, RGB, or RGBA.
bool holds_pixels(const Array &array) {
  if (array.dtype() != DType::uint8) return false;
  return array.rank() == 2 || (array.rank() == 3 && array.shape()[2] >= 1 && array.shape()[2] <= 4);
}

/// The weights of ITU-R BT.601.
float luma(const uint8_t *rgb) {
  int level = (rgb[0] * 299 + rgb[1] * 587 + rgb[2] * 114 + 500) / 1000;
  return static_cast<float>(level);
}

/// The constant `Stride` lets the compiler use shuffles.
template <int64_t Stride>
[[gnu::always_inline]] inline void split_colours(const uint8_t *__restrict pixels, int64_t count,
                                                 float *__restrict red, float *__restrict green,
                                                 float *__restrict blue) {
  for (int64_t i = 0; i < count; ++i) {
    red[i] = pixels[i * Stride];
    green[i] = pixels[i * Stride + 1];
    blue[i] = pixels[i * Stride + 2];
  }
}

/// Converts `count` pixels of RGB or RGBA into three planes.
struct ColourSplit {
  const uint8_t *pixels;
  int64_t count;
  bool has_alpha;
  float *red, *green, *blue;

  [[gnu::always_inline]] void run() const {
    if (has_alpha) return split_colours<4>(pixels, count, red, green, blue);
    split_colours<3>(pixels, count, red, green, blue);
  }
#if defined(__x86_64__)
  // The baseline has no byte shuffle.
  [[gnu::target("avx2")]] void run_with_avx2() const { run(); }
#endif
  void run_fastest() const {
#if defined(__x86_64__)
    if (machine_has("avx2")) return run_with_avx2();
#endif
    run();
  }
};

Array planes_of(const Array &pixels, const std::string &image) {
  int64_t given = pixels.rank() == 2 ? 1 : pixels.shape()[2];
  int64_t channels = image == "grayscale" ? 1 : 3;
  Array planes = Array::empty(DType::float32, {1, channels, pixels.shape()[0], pixels.shape()[1]});
  int64_t count = planes.size() / channels;
  const uint8_t *source = pixels.values<uint8_t>().data();
  float *target = planes.values<float>().data();
  if (given < 3) {
    for (int64_t i = 0; i < count; ++i) target[i] = source[i * given];
    for (int64_t channel = 1; channel < channels; ++channel)
      std::copy_n(target, count, target + channel * count);
  } else if (channels == 1) {
    for (int64_t i = 0; i < count; ++i) target[i] = luma(source + i * given);
  } else {
    ColourSplit split{source, count, given == 4, target, target + count, target + 2 * count};
    if (image == "BGR") std::swap(split.red, split.blue);
    split.run_fastest();
  }
  return planes;
}

Array planar_image(const Array &given, const TensorType &type, const std::string &image) {
  bool is_plane = image == "grayscale" && given.rank() == 2 && given.dtype() == type.dtype;
  if (!is_plane && !holds_pixels(given))
    fail("expected ", type, ", or an image as uint8[height, width, channels], got ",
         type_of(given));
  int64_t height = given.shape()[0], width = given.shape()[1];
  auto differs = [](const Dim &size, int64_t actual) {
    return size.is_constant() && size != actual;
  };
  if (differs(type.shape[2], height) || differs(type.shape[3], width))
    fail("expected an image of width ", type.shape[3], " and height ", type.shape[2],
         ", got width ", width, " and height ", height);
  if (is_plane) return given.reshaped({1, 1, height, width});
  Array planes = planes_of(given, image);
  return type.dtype == planes.dtype() ? planes : converted(planes, type.dtype);
}

} // namespace

NamedValues with_planar_images(NamedValues inputs, const Signature &signature) {
  for (const std::vector<Port> *ports : {&signature.inputs, &signature.default_inputs})
    for (const Port &port : *ports) {
      auto details = signature.details.find(port.name);
      if (details == signature.details.end() || details->second.image.empty()) continue;
      auto given = std::ranges::find(inputs, port.name, &NamedValues::value_type::first);
      Array *array = given == inputs.end() ? nullptr : std::get_if<Array>(&given->second);
      if (!array || array->rank() == 4) continue;
      *array = in_context(message("input ", quote(port.name)),
                          [&] { return planar_image(*array, port.type, details->second.image); });
    }
  return inputs;
}

} // namespace sartor
