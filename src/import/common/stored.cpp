#include "import/common/stored.h"

#include "support/integer.h"

namespace sartor {
namespace {

namespace fs = std::filesystem;

bool is_within(const fs::path &path, const fs::path &folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

} // namespace

fs::path file_beside(const fs::path &model, const std::string &location) {
  if (model.empty()) fail("expected the model as a path, to find this file beside it, got bytes");
  std::error_code error;
  fs::path folder = fs::canonical(fs::absolute(model).parent_path(), error);
  // In a download cache, both files are links into one folder of blobs.
  fs::path linked_folder = fs::canonical(model, error).parent_path();
  if (error) linked_folder = folder;
  fs::path file = fs::weakly_canonical(folder / location, error);
  if (error) fail("expected a readable file, got: ", error.message());
  if (location.find('\0') != std::string::npos ||
      !is_within((folder / location).lexically_normal(), folder) ||
      (!is_within(file, folder) && !is_within(file, linked_folder)))
    fail("expected a file inside the model's folder, got one outside");
  return file;
}

int64_t packed_size(const Ints &shape, int bits) {
  int64_t count = element_count(shape);
  return checked_add(checked_multiply(count / 8, bits), ceil_divide(count % 8 * bits, 8));
}

Array unpacked(std::string_view stream, int bits, DType dtype, const Ints &shape) {
  Array array = Array::empty(dtype, shape);
  const char *next = stream.data();
  unsigned pending = 0;
  int pending_bits = 0;
  for (std::byte &element : std::span(array.bytes(), array.size())) {
    if (pending_bits < bits) {
      pending |= static_cast<unsigned>(static_cast<uint8_t>(*next++)) << pending_bits;
      pending_bits += 8;
    }
    element = static_cast<std::byte>(pending & ((1U << bits) - 1));
    pending >>= bits;
    pending_bits -= bits;
  }
  return array;
}

} // namespace sartor
