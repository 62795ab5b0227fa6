#include "passes/quantized/narrow_storage.h"

#include "support/dtype/element.h"
#include "support/message.h"

#include <numeric>

namespace sartor {
namespace {

/// Only such an array is worth a search for unused bits, since reading any part of a decoded array
/// computes all of it.
bool is_stored_narrower(const Array &values) {
  int64_t bytes = 0;
  for (const Array &source : stored_sources(values)) bytes += source.byte_size();
  return bytes * 8 < values.size() * dtype_bits(values.dtype());
}

/// Visits an array of one-byte elements in chunks, until `visit` returns false.
void scan_bytes(const Array &values, const std::function<bool(std::span<const uint8_t>)> &visit) {
  Array source = uncomputed(values);
  bool goes_on = true;
  for (int64_t first = 0; goes_on && first < source.size(); first += chunk_elements)
    with_elements(source, first, std::min(chunk_elements, source.size() - first),
                  [&](const Array &chunk) {
                    goes_on = visit({reinterpret_cast<const uint8_t *>(chunk.bytes()),
                                     static_cast<size_t>(chunk.size())});
                  });
}

} // namespace

Array shortest(const Array &values) {
  constexpr int64_t first_step = 256;
  if (Array stored = unconverted(values);
      values.dtype() == DType::float32 && stored.dtype() == DType::float16)
    return stored;
  bool is_lossless = true;
  bool needs_test = values.dtype() != DType::float16 &&
                    !(is_integer(values.dtype()) && dtype_bits(values.dtype()) <= 8);
  Array source = uncomputed(values);
  for (int64_t first = 0, step = first_step; needs_test && is_lossless && first < values.size();
       first += std::exchange(step, chunk_elements))
    with_elements(source, first, std::min(step, values.size() - first), [&](const Array &chunk) {
      Array floats = converted(chunk, DType::float32);
      is_lossless = bytes_of(converted(converted(floats, DType::float16), DType::float32)) ==
                    bytes_of(floats);
    });
  return lazy_conversion(values, is_lossless ? DType::float16 : DType::float32);
}

int64_t narrow_value_bits(const Array &values, int64_t block) {
  bool has_nibbles = values.dtype() == DType::uint4;
  if (has_nibbles ? block % 32 != 0 || !is_stored_narrower(values)
                  : block % 16 != 0 || values.dtype() != DType::uint8)
    return 0;
  uint8_t used = 0, limit = has_nibbles ? 8 : 64;
  scan_bytes(values, [&](std::span<const uint8_t> bytes) {
    used = std::accumulate(bytes.begin(), bytes.end(), used, std::bit_or<uint8_t>());
    return used < limit;
  });
  if (used >= limit) return 0;
  return has_nibbles ? 3 : used < 32 && block % 32 == 0 ? 5 : 6;
}

std::optional<IndexedLevels> IndexedLevels::of(const Array &values) {
  constexpr int64_t max_levels = 16;
  if (values.dtype() != DType::int8 || !is_stored_narrower(values)) return std::nullopt;
  std::array<bool, 256> is_used{};
  auto fits = [&] { return std::ranges::count(is_used, true) <= max_levels; };
  scan_bytes(values, [&](std::span<const uint8_t> bytes) {
    for (uint8_t byte : bytes) is_used[byte] = true;
    return fits();
  });
  if (!fits()) return std::nullopt;
  std::vector<int8_t> levels;
  std::array<std::byte, 256> index_of{};
  for (size_t byte = 0; byte < is_used.size(); ++byte) {
    if (!is_used[byte]) continue;
    index_of[byte] = static_cast<std::byte>(levels.size());
    levels.push_back(static_cast<int8_t>(byte));
  }
  levels.resize(max_levels);
  auto write = [index_of](const std::vector<Array> &sources, int64_t first, int64_t count,
                          std::byte *target) {
    with_elements(sources[0], first, count, [&](const Array &chunk) {
      std::transform(chunk.bytes(), chunk.bytes() + count, target,
                     [&](std::byte byte) { return index_of[static_cast<size_t>(byte)]; });
    });
  };
  // The levels follow from the values, so the name need not list them.
  return IndexedLevels{lazy_array(DType::uint4, values.shape(), {"level indices", {values}, write}),
                       Array::from(levels)};
}

} // namespace sartor
