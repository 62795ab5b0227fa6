// The sort behind `sort`, `top_k`, `unique` and non-max suppression. It orders entries: unsigned
// integers with a key in the high half and a position in the low half. Positions break ties, so
// the order is stable and does not depend on the algorithm or on the number of threads.
#pragma once

#include "runtime/ops/workers.h"
#include "runtime/ops/workspace.h"
#include "support/dtype/element.h"

#include <bit>

namespace sartor {

using NarrowEntry = uint64_t;
using WideEntry = __uint128_t;

template <typename Entry>
using SortKey = std::conditional_t<std::is_same_v<Entry, NarrowEntry>, uint32_t, uint64_t>;

/// No float but NaN has this key.
template <typename Entry>
constexpr SortKey<Entry> last_sort_key = ~SortKey<Entry>{0};

/// An integer with the element's order. +0 and -0 are equal, and NaN sorts last.
template <typename Entry, typename T>
SortKey<Entry> sort_key(T element, bool descending) {
  using Key = SortKey<Entry>;
  constexpr int top_bit = 8 * sizeof(Key) - 1;
  constexpr Key sign_bit = Key{1} << top_bit;
  Key flip = descending ? ~Key{0} : 0;
  if constexpr (std::is_floating_point_v<T>) {
    using Float = std::conditional_t<sizeof(Key) == sizeof(float), float, double>;
    auto bits = std::bit_cast<Key>(static_cast<Float>(element) + 0); // -0 + 0 is +0.
    Key key = bits ^ (-(bits >> top_bit) | sign_bit) ^ flip;
    return std::isnan(element) ? last_sort_key<Entry> : key;
  } else {
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): int8 is a number here.
    return static_cast<Key>(element) ^ (std::is_signed_v<T> ? sign_bit : 0) ^ flip;
  }
}

template <typename Entry>
Entry make_entry(SortKey<Entry> key, int64_t position) {
  return Entry{key} << 4 * sizeof(Entry) | static_cast<SortKey<Entry>>(position);
}
template <typename Entry>
SortKey<Entry> entry_key(Entry entry) {
  return static_cast<SortKey<Entry>>(entry >> 4 * sizeof(Entry));
}
template <typename Entry>
int64_t entry_position(Entry entry) {
  return static_cast<int64_t>(static_cast<SortKey<Entry>>(entry));
}

/// Calls `action` with a zero of the narrowest entry for `length` elements of `dtype`.
template <typename Action>
void with_entry_type(DType dtype, int64_t length, Action action) {
  bool is_narrow = with_element_type(dtype, []<typename T>(T) { return sizeof(T) <= 4; });
  if (is_narrow && length <= UINT32_MAX)
    action(NarrowEntry{});
  else
    action(WideEntry{});
}

/// How an array holds a `T`. Any byte but 0 is a true bool.
template <typename T>
using StoredAs = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

/// Like `with_element_type`, for a `dtype` for which `with_entry_type` gave `Entry`.
template <typename Entry, typename Action>
void with_keyed_type(DType dtype, Action action) {
  with_element_type(dtype, [&]<typename T>(T zero) {
    if constexpr (sizeof(T) <= sizeof(SortKey<Entry>)) action(zero);
  });
}

/// The approximate cost of sorting, for each entry.
constexpr int64_t sort_cycles = 30;

/// Puts the smallest `wanted` entries first, in order, and the others after them. Overwrites as
/// many entries of `spare` as there are in `entries`. Allocates only if `workers` has threads.
template <typename Entry>
void sort_entries(std::span<Entry> entries, Entry *spare, int64_t wanted, Workers workers = {});

} // namespace sartor
