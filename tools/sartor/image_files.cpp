#include "sartor/image_files.h"

#include "base/file_kind.h"
#include "base/message.h"

#include <spng.h>
#include <turbojpeg.h>

namespace sartor::cli {
namespace {

/// A small file may state any size.
Array empty_pixels(int64_t height, int64_t width) {
  constexpr int64_t most_pixels = int64_t{1} << 28;
  if (height * width > most_pixels)
    fail("expected an image of ", most_pixels, " pixels at most, got ", width, " by ", height);
  return Array::empty(DType::uint8, {height, width, 3});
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
  return pixels;
}

Array read_jpeg(std::string_view bytes) {
  std::unique_ptr<void, decltype(&tjDestroy)> decoder(tjInitDecompress(), tjDestroy);
  auto check = [&](int status) {
    if (status != 0) fail("expected a whole JPEG file, got: ", tjGetErrorStr2(decoder.get()));
  };
  const auto *source = reinterpret_cast<const unsigned char *>(bytes.data());
  int width = 0, height = 0, sampling = 0, colors = 0;
  check(tjDecompressHeader3(decoder.get(), source, bytes.size(), &width, &height, &sampling,
                            &colors));
  Array pixels = empty_pixels(height, width);
  check(tjDecompress2(decoder.get(), source, bytes.size(), pixels.values<uint8_t>().data(), width,
                      0, height, TJPF_RGB, TJFLAG_ACCURATEDCT | TJFLAG_LIMITSCANS));
  return pixels;
}

} // namespace

std::optional<Array> read_image_file(std::string_view bytes) {
  FileKind kind = file_kind(bytes);
  if (kind == FileKind::png) return read_png(bytes);
  return kind == FileKind::jpeg ? std::optional(read_jpeg(bytes)) : std::nullopt;
}

} // namespace sartor::cli
