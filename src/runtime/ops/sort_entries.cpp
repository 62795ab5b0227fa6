// A most-significant-digit radix sort. Each level takes its digit from the range that its entries
// really span, so equal leading bits cost no pass.
#include "runtime/ops/sort_entries.h"

#include <numeric>

namespace sartor {
namespace {

constexpr int max_digit_bits = 11;
constexpr int64_t max_insertion_length = 16;

/// One count or offset for each value of a digit.
using BucketTable = std::array<int64_t, (1 << max_digit_bits) + 1>;

template <typename Entry>
struct EntryRange {
  explicit EntryRange(std::span<const Entry> entries) : low(entries[0]), high(entries[0]) {
    for (Entry entry : entries) {
      is_sorted &= entry >= high;
      low = std::min(low, entry);
      high = std::max(high, entry);
    }
  }

  /// Extends the range by the entries that follow it.
  void append(const EntryRange &next) {
    is_sorted = is_sorted && next.is_sorted && high <= next.low;
    low = std::min(low, next.low);
    high = std::max(high, next.high);
  }

  Entry low, high;
  bool is_sorted = true;
};

/// Maps the entries of a range to buckets, in order. There are about as many buckets as entries.
template <typename Entry>
class RadixDigit {
public:
  RadixDigit(const EntryRange<Entry> &range, size_t length) {
    WideEntry span = range.high - range.low;
    auto high_half = static_cast<uint64_t>(span >> 64);
    int span_bits = high_half ? 128 - std::countl_zero(high_half)
                              : 64 - std::countl_zero(static_cast<uint64_t>(span));
    shift_ = std::max(0, span_bits - std::min<int>(std::bit_width(length), max_digit_bits));
    base_ = static_cast<uint64_t>(range.low >> shift_);
    buckets_ = (*this)(range.high) + 1;
  }

  int64_t operator()(Entry entry) const {
    return static_cast<int64_t>(static_cast<uint64_t>(entry >> shift_) - base_);
  }
  int64_t buckets() const { return buckets_; }

private:
  int shift_;
  uint64_t base_;
  int64_t buckets_ = 0;
};

template <typename Entry>
void count_digits(std::span<Entry> entries, RadixDigit<Entry> digit, BucketTable &counts) {
  std::fill_n(counts.begin(), digit.buckets(), 0);
  for (Entry entry : entries) ++counts[digit(entry)];
}

template <typename Entry>
void scatter_by_digit(std::span<Entry> entries, RadixDigit<Entry> digit, BucketTable &offsets,
                      Entry *target) {
  for (Entry entry : entries) target[offsets[digit(entry)]++] = entry;
}

/// Not inlined, so that the table is off the stack during the recursion.
template <typename Entry>
[[gnu::noinline]] void group_by_digit(std::span<Entry> entries, RadixDigit<Entry> digit,
                                      Entry *spare) {
  BucketTable table;
  count_digits(entries, digit, table);
  std::exclusive_scan(table.begin(), table.begin() + digit.buckets(), table.begin(), int64_t{0});
  scatter_by_digit(entries, digit, table, spare);
  std::copy_n(spare, entries.size(), entries.begin());
}

template <typename Entry>
void insertion_sort(Entry *first, Entry *end) {
  for (Entry *next = first; next != end; ++next) {
    Entry entry = *next, *place = next;
    for (; place != first && entry < place[-1]; --place) *place = place[-1];
    *place = entry;
  }
}

/// A selection sort, which has no branch to mispredict.
template <typename Entry>
void select_smallest(std::span<Entry> entries, int64_t wanted) {
  for (int64_t next = 0; next < wanted; ++next) {
    Entry least = entries[next];
    for (Entry &other : entries.subspan(next + 1)) {
      Entry smaller = other < least ? other : least;
      other ^= least ^ smaller;
      least = smaller;
    }
    entries[next] = least;
  }
}

template <typename Entry>
void sort_on_one_thread(std::span<Entry> entries, Entry *spare, int64_t wanted) {
  constexpr int64_t max_selection_length = 32;
  if (std::ssize(entries) <= max_selection_length) return select_smallest(entries, wanted);
  EntryRange<Entry> range(entries);
  if (range.is_sorted) return;
  RadixDigit digit(range, entries.size());
  group_by_digit(entries, digit, spare);

  Entry *start = entries.data(), *limit = start + entries.size();
  auto end_of_bucket = [&](Entry *inside) {
    return std::find_if(inside, limit, [&](Entry entry) { return digit(entry) != digit(*inside); });
  };
  limit = end_of_bucket(start + wanted - 1);
  // Large buckets are sorted recursively, and each stretch of small ones by one insertion sort.
  Entry *unsorted = start;
  for (Entry *next = start; limit - next > max_insertion_length;) {
    if (digit(*next) != digit(next[max_insertion_length])) {
      ++next;
      continue;
    }
    insertion_sort(unsorted, next);
    unsorted = end_of_bucket(next + max_insertion_length);
    sort_on_one_thread<Entry>({next, unsorted}, spare, std::min(unsorted, start + wanted) - next);
    next = unsorted;
  }
  insertion_sort(unsorted, limit);
}

/// Threads group one part of the entries each, and then sort whole buckets.
template <typename Entry>
void sort_on_threads(std::span<Entry> entries, Entry *spare, int64_t wanted, int64_t parts,
                     Workers workers) {
  int64_t length = std::ssize(entries);
  auto part = [&](int64_t i) {
    return std::span(entries.begin() + length * i / parts,
                     entries.begin() + length * (i + 1) / parts);
  };
  RunVector<EntryRange<Entry>> ranges(parts, EntryRange<Entry>(entries.first(1)));
  workers.for_each(parts, [&](int64_t i) { ranges[i] = EntryRange<Entry>(part(i)); });
  for (int64_t i = 1; i < parts; ++i) ranges[0].append(ranges[i]);
  if (ranges[0].is_sorted) return;

  RadixDigit digit(ranges[0], length);
  ScratchArray<BucketTable> tables(parts);
  workers.for_each(parts, [&](int64_t i) { count_digits(part(i), digit, tables[i]); });
  for (int64_t bucket = 0, offset = 0; bucket < digit.buckets(); ++bucket)
    for (int64_t i = 0; i < parts; ++i) offset += std::exchange(tables[i][bucket], offset);
  workers.for_each(parts, [&](int64_t i) { scatter_by_digit(part(i), digit, tables[i], spare); });

  const BucketTable &ends = tables[parts - 1];
  auto finish_bucket = [&](int64_t bucket, bool if_large, Workers helpers) {
    int64_t first = bucket > 0 ? ends[bucket - 1] : 0, size = ends[bucket] - first;
    if ((size > length / workers.threads()) != if_large) return;
    helpers.for_ranges(size, 1, [&](int64_t from, int64_t to) {
      std::copy(spare + first + from, spare + first + to, entries.begin() + first + from);
    });
    sort_entries(entries.subspan(first, size), spare + first, wanted - first, helpers);
  };
  workers.for_each(digit.buckets(), [&](int64_t bucket) { finish_bucket(bucket, false, {}); });
  for (int64_t bucket = 0; bucket < digit.buckets(); ++bucket) finish_bucket(bucket, true, workers);
}

} // namespace

template <typename Entry>
void sort_entries(std::span<Entry> entries, Entry *spare, int64_t wanted, Workers workers) {
  // A part must be long enough to repay its table.
  constexpr int64_t min_part_length = 8192;
  wanted = std::min<int64_t>(wanted, std::ssize(entries));
  if (wanted <= 0) return;
  int64_t parts = std::min<int64_t>(workers.threads(), std::ssize(entries) / min_part_length);
  if (parts > 1)
    sort_on_threads(entries, spare, wanted, parts, workers);
  else
    sort_on_one_thread(entries, spare, wanted);
}

template void sort_entries(std::span<NarrowEntry>, NarrowEntry *, int64_t, Workers);
template void sort_entries(std::span<WideEntry>, WideEntry *, int64_t, Workers);

} // namespace sartor
