// Runtime ops for sorting and top k, and for selections whose result size depends on data: unique,
// non-zero and non-max suppression.
#include "runtime/ops/runtime_op.h"

#include "support/dtype/element.h"
#include "support/integer.h"

#include <bit>
#include <numeric>

namespace sartor {
namespace {

constexpr uint64_t sign_bit = uint64_t{1} << 63;
/// No float but NaN has this key.
constexpr uint64_t last_key = UINT64_MAX;

/// An integer sort key with the element's order. +0 and -0 are equal, and NaN sorts last.
template <typename T>
uint64_t key_of(T element, bool descending) {
  uint64_t key = 0;
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(element)) return last_key;
    auto bits = std::bit_cast<uint64_t>(element == 0 ? 0.0 : element);
    key = bits & sign_bit ? ~bits : bits | sign_bit;
  } else {
    key = static_cast<uint64_t>(element) ^ (std::is_signed_v<T> ? sign_bit : 0);
  }
  return descending ? ~key : key;
}

/// Calls `visit` with the number and the value of each of `count` elements from `first` on.
template <typename Visit>
void for_each_element(const ArrayView &array, int64_t first, int64_t count, Visit visit) {
  with_element_type(array.dtype(), [&]<typename T>(T) {
    std::conditional_t<std::is_same_v<T, bool>, uint8_t, T> stored;
    const std::byte *start = array.bytes() + first * sizeof(stored);
    for (int64_t i = 0; i < count; ++i) {
      std::memcpy(&stored, start + i * sizeof(stored), sizeof(stored));
      visit(i, static_cast<T>(stored));
    }
  });
}

/// Fills an int64 result with `values`, and then with zeros.
void write_padded(const ArrayView &result, std::span<const int64_t> values) {
  std::span bytes = std::as_bytes(values);
  std::fill(std::ranges::copy(bytes, result.bytes()).out, result.bytes() + result.byte_size(),
            std::byte{0});
}

void write_positions(RuntimeOpCall &call, const RunVector<int64_t> &positions) {
  write_padded(call.results[0], positions);
  set_element(call.results[1], 0, std::ssize(positions));
}

/// A key and a position. The positions break ties, which makes any sort stable.
using Entry = std::pair<uint64_t, int64_t>;

/// Whether `count` linear scans beat `nth_element`, whose branches are hard to predict.
bool is_few(int64_t count, int64_t length) {
  constexpr int64_t max_comparisons = 64;
  return count <= max_comparisons / length;
}

/// A partial sort: puts the smallest `count` entries first, in order.
void order_first(RunVector<Entry> &entries, int64_t count) {
  auto end = entries.begin() + count;
  if (!is_few(count, std::ssize(entries))) {
    std::nth_element(entries.begin(), end, entries.end());
    std::sort(entries.begin(), end);
    return;
  }
  auto as_number = [](const Entry &entry) {
    return __uint128_t{entry.first} << 64 | static_cast<uint64_t>(entry.second);
  };
  for (auto next = entries.begin(); next != end; ++next) {
    auto best = next;
    __uint128_t least = as_number(*next);
    for (auto other = next + 1; other != entries.end(); ++other) {
      best = as_number(*other) < least ? other : best;
      least = std::min(least, as_number(*other));
    }
    std::iter_swap(next, best);
  }
}

/// The value that sorting would put at `place`.
template <typename T, typename Precedes>
T ranked_at(const RunVector<T> &values, int64_t place, T worst, Precedes precedes) {
  std::array<T, 8> leaders;
  if (place >= std::ssize(leaders)) {
    RunVector<T> ranked = values;
    std::ranges::nth_element(ranked, ranked.begin() + place, precedes);
    return ranked[place];
  }
  leaders.fill(worst);
  for (T value : values)
    for (int64_t i = 0; i <= place; ++i) {
      T better = std::min(leaders[i], value, precedes);
      value = std::max(value, leaders[i], precedes);
      leaders[i] = better;
    }
  return leaders[place];
}

/// Lists the elements that reach a threshold which about `count` elements of the row reach. To find
/// the threshold without a branch per element, the row is split into at least 2 * `count`
/// interleaved groups (`hands`), and the threshold is chosen among the groups' best elements.
template <typename T, typename Precedes>
void add_leaders(const std::byte *row, int64_t length, int64_t count, T worst, Precedes precedes,
                 RunVector<Entry> &entries) {
  auto element = [row](int64_t i) {
    T value;
    std::memcpy(&value, row + i * sizeof(T), sizeof(T));
    return value;
  };
  constexpr int64_t min_hands = 32;
  int64_t hands = round_up(2 * count, min_hands);
  RunVector<T> bests(hands, worst);
  for (int64_t first = 0; first < length; first += hands) {
    T *best = bests.data();
    for (int64_t i = 0, end = std::min(hands, length - first); i < end; ++i)
      best[i] = precedes(element(first + i), best[i]) ? element(first + i) : best[i];
  }
  T bar = ranked_at(bests, count - 1, worst, precedes);
  for (int64_t hand = 0; hand < hands; ++hand) {
    if (precedes(bar, bests[hand])) continue;
    for (int64_t i = hand; i < length; i += hands)
      if (T value = element(i); precedes(value, bar) || value == bar)
        entries.emplace_back(key_of(value, precedes(1, 0)), i);
  }
}

/// Lists a subset of a row's elements that includes the first `count` in sorted order.
void list_candidates(const ArrayView &x, int64_t row, int64_t count, bool descending,
                     RunVector<Entry> &entries) {
  int64_t length = x.shape().back();
  entries.clear();
  if (count <= length / 8 && !is_few(count, length))
    with_element_type(x.dtype(), [&]<typename T>(T) {
      using Limits = std::numeric_limits<T>;
      const std::byte *start = x.bytes() + row * length * sizeof(T);
      if constexpr (std::is_same_v<T, bool>)
        return;
      else if (descending)
        add_leaders(start, length, count, Limits::lowest(), std::greater<T>(), entries);
      else
        add_leaders(start, length, count, Limits::max(), std::less<T>(), entries);
    });
  // NaNs and infinities may miss every threshold and still be needed; then list the whole row.
  if (std::ssize(entries) >= count) return;
  entries.resize(length);
  for_each_element(x, row * length, length,
                   [&](int64_t i, auto element) { entries[i] = {key_of(element, descending), i}; });
}

void order_rows(RuntimeOpCall &call) {
  const ArrayView &x = call.operands[0];
  int64_t length = x.shape().back();
  int64_t count = call.arguments[0];
  bool descending = call.arguments[1] != 0;
  if (call.results[0].size() == 0) return;
  RunVector<Entry> entries;
  for (int64_t row = 0; row < x.size() / length; ++row) {
    list_candidates(x, row, count, descending, entries);
    order_first(entries, count);
    for (int64_t i = 0; i < count; ++i)
      std::memcpy(call.results[0].bytes() + (row * count + i) * sizeof(int64_t), &entries[i].second,
                  sizeof(int64_t));
  }
}

void distinct_rows(RuntimeOpCall &call) {
  const ArrayView &x = call.operands[0];
  int64_t rows = x.shape()[0];
  int64_t width = x.shape()[1];
  bool is_sorted = call.arguments[0] != 0;
  bool nan_differs = call.arguments[1] == 0 && is_float(x.dtype());
  RunVector<uint64_t> keys(x.size());
  for_each_element(x, 0, x.size(),
                   [&](int64_t i, auto element) { keys[i] = key_of(element, false); });
  auto keys_of = [&](int64_t row) { return std::span(keys).subspan(row * width, width); };
  RunVector<int64_t> order(rows);
  std::iota(order.begin(), order.end(), 0);
  // `stable_sort` would allocate.
  std::ranges::sort(order, [&](int64_t a, int64_t b) {
    auto [left, right] = std::ranges::mismatch(keys_of(a), keys_of(b));
    return left == keys_of(a).end() ? a < b : *left < *right;
  });

  RunVector<int64_t> first_equal(rows);
  for (int64_t i = 0; i < rows; ++i) {
    bool repeats = i > 0 && std::ranges::equal(keys_of(order[i]), keys_of(order[i - 1])) &&
                   !(nan_differs && contains(keys_of(order[i]), last_key));
    first_equal[order[i]] = repeats ? first_equal[order[i - 1]] : order[i];
  }

  RunVector<int64_t> firsts, groups(rows), sizes;
  for (int64_t i = 0; i < rows; ++i) {
    int64_t row = is_sorted ? order[i] : i;
    if (first_equal[row] == row) {
      groups[row] = std::ssize(firsts);
      firsts.push_back(row);
      sizes.push_back(0);
    }
    groups[row] = groups[first_equal[row]];
    ++sizes[groups[row]];
  }
  write_padded(call.results[0], firsts);
  write_padded(call.results[1], groups);
  write_padded(call.results[2], sizes);
  set_element(call.results[3], 0, std::ssize(firsts));
}

void true_positions(RuntimeOpCall &call) {
  const ArrayView &flags = call.operands[0];
  RunVector<int64_t> positions;
  for_each_element(flags, 0, flags.size(), [&](int64_t i, bool flag) {
    if (flag) positions.push_back(i);
  });
  write_positions(call, positions);
}

/// Works in the boxes' own type, since an overlap may equal the threshold exactly in that type.
template <typename T>
struct Box {
  Box(const ArrayView &boxes, int64_t number, bool centered) {
    for (int axis = 0; axis < 2; ++axis) {
      T a = get_element<T>(boxes, number * 4 + axis);
      T b = get_element<T>(boxes, number * 4 + axis + 2);
      low[axis] = centered ? a - b / 2 : std::min(a, b);
      high[axis] = centered ? a + b / 2 : std::max(a, b);
    }
  }

  T area() const { return (high[0] - low[0]) * (high[1] - low[1]); }

  T intersection_over_union(const Box &other) const {
    T shared = 1;
    for (int axis = 0; axis < 2; ++axis) {
      T extent = std::min(high[axis], other.high[axis]) - std::max(low[axis], other.low[axis]);
      if (extent <= 0) return 0;
      shared *= extent;
    }
    return shared / (area() + other.area() - shared);
  }

  std::array<T, 2> low, high;
};

template <typename T>
void suppress_overlaps(RuntimeOpCall &call) {
  const ArrayView &scores = call.operands[1];
  T max_overlap = get_element<T>(call.operands[2], 0);
  auto max_boxes = get_element<int64_t>(call.operands[3], 0);
  bool has_threshold = call.operands.size() > 4;
  double threshold = has_threshold ? get_element<double>(call.operands[4], 0) : 0;
  if (std::isnan(max_overlap) || max_overlap < 0 || max_overlap > 1)
    fail("iou_threshold must be from 0 to 1, got ", max_overlap);

  int64_t length = scores.shape()[2];
  RunVector<int64_t> positions;
  for (int64_t start = 0; start < scores.size(); start += length) {
    int64_t first_box = start / length / scores.shape()[1] * length;
    RunVector<Entry> waiting;
    for_each_element(scores, start, length, [&](int64_t i, T score) {
      if (!has_threshold || score > threshold) waiting.emplace_back(key_of(score, true), i);
    });
    // A heap and not a full sort, since the best few of many boxes often reach `max_boxes`.
    std::ranges::make_heap(waiting, std::greater());
    for (RunVector<Box<T>> kept; !waiting.empty() && std::ssize(kept) < max_boxes;
         waiting.pop_back()) {
      std::ranges::pop_heap(waiting, std::greater());
      Box<T> box(call.operands[0], first_box + waiting.back().second, call.arguments[0] != 0);
      if (std::ranges::any_of(kept, [&](const Box<T> &better) {
            return box.intersection_over_union(better) > max_overlap;
          }))
        continue;
      kept.push_back(box);
      positions.push_back(start + waiting.back().second);
    }
  }
  write_positions(call, positions);
}

void surviving_boxes(RuntimeOpCall &call) {
  if (call.operands[0].dtype() == DType::float64)
    suppress_overlaps<double>(call);
  else
    suppress_overlaps<float>(call);
}

} // namespace

std::vector<RuntimeOp> sorting_runtime_ops() {
  return {{"order_rows", order_rows},
          {"distinct_rows", distinct_rows},
          {"true_positions", true_positions},
          {"surviving_boxes", surviving_boxes}};
}

} // namespace sartor
