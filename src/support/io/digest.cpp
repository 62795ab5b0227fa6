#include "support/io/digest.h"

#include "support/io/mapped_file.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace sartor {

struct Digest::State {
  XXH3_state_t state;
};

uint64_t hash64(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

Hash128 hash128(std::string_view bytes) {
  XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {hash.high64, hash.low64};
}

Digest::Digest() : state_(std::make_unique<State>()) { XXH3_128bits_reset(&state_->state); }
Digest::~Digest() = default;

void Digest::add(std::string_view bytes) {
  constexpr size_t step = 8 << 20;
  constexpr size_t min_released_bytes = 64 << 10;
  for (size_t first = 0; first < bytes.size(); first += step) {
    std::string_view part = bytes.substr(first, step);
    XXH3_128bits_update(&state_->state, part.data(), part.size());
    if (part.size() >= min_released_bytes) release_file_pages(part.data(), std::ssize(part));
  }
}

void Digest::add_field(std::string_view bytes) {
  uint64_t length = bytes.size();
  add({reinterpret_cast<const char *>(&length), sizeof(length)});
  add(bytes);
}

Hash128 Digest::hash128() const {
  XXH128_hash_t hash = XXH3_128bits_digest(&state_->state);
  return {hash.high64, hash.low64};
}

std::string Digest::hex() const {
  std::string text;
  for (uint64_t half : hash128())
    for (int shift = 60; shift >= 0; shift -= 4) text += "0123456789abcdef"[half >> shift & 15];
  return text;
}

} // namespace sartor
