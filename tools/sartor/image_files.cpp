#include "sartor/image_files.h"

#include "sartor/exif.h"
#include "support/io/file_kind.h"
#include "support/message.h"
#include "support/warning.h"

#include <spng.h>
#include <turbojpeg.h>

namespace sartor::cli {
namespace {

/// A small file may declare an arbitrarily large image.
Array empty_pixels(int64_t height, int64_t width, int64_t channels = 3) {
  constexpr int64_t max_pixels = int64_t{1} << 28;
  if (height * width > max_pixels)
    fail("expected an image of ", max_pixels, " pixels at most, got ", width, " by ", height);
  return Array::empty(DType::uint8, {height, width, channels});
}

Array read_png(std::string_view bytes) {
  auto check = [](int status) {
    if (status != 0) fail("expected a whole PNG file, got: ", spng_strerror(status));
  };
  std::unique_ptr<spng_ctx, decltype(&spng_ctx_free)> decoder(spng_ctx_new(0), spng_ctx_free);
  check(spng_set_png_buffer(decoder.get(), bytes.data(), bytes.size()));
  spng_ihdr header{};
  check(spng_get_ihdr(decoder.get(), &header));
  Array pixels = empty_pixels(header.height, header.width);
  check(spng_decode_image(decoder.get(), pixels.bytes(), pixels.byte_size(), SPNG_FMT_RGB8, 0));
  spng_decode_chunks(decoder.get()); // EXIF data may follow the pixels, which are whole either way.
  spng_exif exif{};
  return spng_get_exif(decoder.get(), &exif) == 0 ? upright(pixels, {exif.data, exif.length})
                                                  : pixels;
}

struct JpegParts {
  std::string_view exif;
  bool has_end_marker = false;
};

JpegParts find_jpeg_parts(std::string_view bytes) {
  constexpr std::string_view exif_prefix("Exif\0\0", 6);
  constexpr uint8_t app1 = 0xE1, start_of_image = 0xD8, end_of_image = 0xD9, first_restart = 0xD0;
  JpegParts parts;
  for (size_t at = 0; (at = bytes.find('\xFF', at)) < bytes.size() - 1;) {
    auto marker = static_cast<uint8_t>(bytes[++at]);
    if (marker == end_of_image) return {parts.exif, true};
    // Stuffing, padding and these markers have no segment.
    if (marker <= 1 || marker == 0xFF || (marker >= first_restart && marker <= start_of_image))
      continue;
    if (at + 3 > bytes.size()) break;
    size_t length = 256 * static_cast<uint8_t>(bytes[at + 1]) + static_cast<uint8_t>(bytes[at + 2]);
    std::string_view segment = bytes.substr(at + 3, std::max<size_t>(length, 2) - 2);
    if (marker == app1 && parts.exif.empty() && segment.starts_with(exif_prefix))
      parts.exif = segment.substr(exif_prefix.size());
    at += 3 + segment.size();
  }
  return parts;
}

/// TurboJPEG 2's error code still says "warning" after a fatal error that follows one, so this goes
/// by the text.
bool is_libjpeg_warning(std::string_view text) {
  return std::ranges::any_of(std::array{"Corrupt JPEG data", "Warning", "Unknown Adobe color",
                                        "Invalid SOS parameters", "Inconsistent progression"},
                             [&](const char *start) { return text.starts_with(start); });
}

/// JPEG files hold CMYK inverted, as Adobe's programs write it: 255 is no ink.
Array rgb_from_cmyk(const Array &cmyk) {
  Array rgb = empty_pixels(cmyk.shape()[0], cmyk.shape()[1]);
  std::span<uint8_t> source = cmyk.values<uint8_t>(), target = rgb.values<uint8_t>();
  for (size_t pixel = 0; pixel < target.size() / 3; ++pixel)
    for (size_t channel = 0; channel < 3; ++channel)
      target[3 * pixel + channel] =
          (source[4 * pixel + channel] * source[4 * pixel + 3] + 127) / 255;
  return rgb;
}

Array read_jpeg(std::string_view bytes, const std::filesystem::path &path) {
  JpegParts parts = find_jpeg_parts(bytes);
  // A file without its end marker is whole if it then decodes cleanly. Otherwise it is cut short,
  // and libjpeg would fill the rest with grey.
  std::string file = message(bytes, parts.has_end_marker ? "" : "\xFF\xD9"), warning;
  std::unique_ptr<void, decltype(&tjDestroy)> decoder(tjInitDecompress(), tjDestroy);
  auto check = [&](int status) {
    if (status == 0) return;
    warning = tjGetErrorStr2(decoder.get());
    if (!parts.has_end_marker) fail("expected a whole JPEG file, got one that is cut short");
    if (!is_libjpeg_warning(warning)) fail("expected a whole JPEG file, got: ", warning);
  };
  const auto *source = reinterpret_cast<const unsigned char *>(file.data());
  int width = 0, height = 0, sampling = 0, colors = 0;
  check(
      tjDecompressHeader3(decoder.get(), source, file.size(), &width, &height, &sampling, &colors));
  bool is_cmyk = colors == TJCS_CMYK || colors == TJCS_YCCK;
  Array pixels = empty_pixels(height, width, is_cmyk ? 4 : 3);
  check(tjDecompress2(decoder.get(), source, file.size(), pixels.values<uint8_t>().data(), width, 0,
                      height, is_cmyk ? TJPF_CMYK : TJPF_RGB,
                      TJFLAG_ACCURATEDCT | TJFLAG_LIMITSCANS));
  if (!warning.empty()) warn(path.string(), ": ", warning);
  return upright(is_cmyk ? rgb_from_cmyk(pixels) : pixels, parts.exif);
}

} // namespace

std::optional<Array> read_image_file(std::string_view bytes, const std::filesystem::path &path) {
  FileKind kind = file_kind(bytes);
  if (kind == FileKind::png) return read_png(bytes);
  return kind == FileKind::jpeg ? std::optional(read_jpeg(bytes, path)) : std::nullopt;
}

} // namespace sartor::cli
