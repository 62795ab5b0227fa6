// The runtime op for sorting and top k.
#include "runtime/ops/runtime_op.h"

#include "runtime/ops/sort_entries.h"

namespace sartor {
namespace {

/// Top k views a row as blocks of [depth, block_columns], and a short tail. The best element of
/// each column is found with vector instructions. The k-th best of those is a threshold that about
/// k elements reach, so only about k columns are read again.
constexpr int64_t block_columns = 32;

template <typename T, typename Precedes>
std::array<T, block_columns> best_of_columns(const std::byte *block, int64_t depth, T worst,
                                             Precedes precedes) {
  std::array<T, block_columns> bests;
  bests.fill(worst);
  for (int64_t row = 0; row < depth; ++row, block += sizeof(bests))
    for (int64_t column = 0; column < block_columns; ++column) {
      T value = load_unaligned<T>(block, column);
      bests[column] = precedes(value, bests[column]) ? value : bests[column];
    }
  return bests;
}

/// Inserts `key` into the sorted `leaders` without a branch, and drops the last of them.
template <typename Key>
[[gnu::always_inline]] inline void insert_leader(std::span<Key> leaders, Key key) {
  for (Key &leader : leaders) {
    Key better = key < leader ? key : leader;
    key = key < leader ? leader : key;
    leader = better;
  }
}

/// The key that sorting would put at `place`. Overwrites as many keys of `spare`.
template <typename Key>
Key key_ranked_at(std::span<const Key> keys, int64_t place, Key *spare) {
  std::array<Key, 8> leaders;
  if (place >= std::ssize(leaders)) {
    std::nth_element(spare, spare + place, std::ranges::copy(keys, spare).out);
    return spare[place];
  }
  leaders.fill(~Key{0});
  for (Key key : keys) insert_leader(std::span(leaders).first(place + 1), key);
  return leaders[place];
}

/// Makes entries of `count` elements, `step` apart. Their positions begin at `first`, and count
/// from the element `start` of `x`.
template <typename Entry>
void read_entries(const ArrayView &x, bool descending, int64_t start, int64_t first, int64_t step,
                  int64_t count, Entry *target) {
  with_keyed_type<Entry>(x.dtype(), [&]<typename T>(T) {
    const std::byte *row = x.bytes() + start * sizeof(T);
    bool flips = descending;
    for (int64_t i = 0, position = first, end = count, stride = step; i < end; ++i) {
      auto element = static_cast<T>(load_unaligned<StoredAs<T>>(row, position));
      target[i] = make_entry<Entry>(sort_key<Entry>(element, flips), position);
      position += stride;
    }
  });
}

constexpr int64_t max_short_length = 32, max_short_count = 4;

/// The first positions, up to `Kept`, of each of the short rows from `row` to `end`, as when a
/// router picks experts. Many rows are read at once, and a row's leaders stay in registers.
template <typename Entry, int Kept>
void order_short_rows(const RuntimeOpCall &call, int64_t row, int64_t end) {
  const ArrayView &x = call.operands[0];
  int64_t length = x.shape().back(), count = call.arguments[0];
  std::byte *positions = call.results[0].bytes();
  std::array<Entry, 16 * max_short_length> entries;
  while (row < end) {
    int64_t size = std::min(end - row, std::ssize(entries) / length) * length;
    read_entries(x, call.arguments[1] != 0, row * length, 0, 1, size, entries.data());
    for (int64_t first = 0; first < size; first += length, ++row) {
      std::array<Entry, Kept> leaders;
      leaders.fill(~Entry{0});
      for (int64_t i = first; i < first + length; ++i) insert_leader<Entry>(leaders, entries[i]);
      for (int place = 0; place < Kept && place < count; ++place)
        store_unaligned(positions, row * count + place, entry_position(leaders[place]) - first);
    }
  }
}

/// Finds the positions of the first `count` elements in sorted order, for one row at a time.
template <typename Entry>
class RowSorter {
public:
  RowSorter(const ArrayView &x, int64_t count, bool descending)
      : x_(x), length_(x.shape().back()), count_(count), descending_(descending),
        blocks_(blocks_for(length_, count)), depth_(blocks_ ? length_ / columns() : 0),
        bests_(2 * columns()), entries_(max_candidates()), spare_(max_candidates()) {}

  /// The number of blocks that balances ranking the columns against reading some again, or 0 if
  /// the whole row should be sorted.
  static int64_t blocks_for(int64_t length, int64_t count) {
    if (length < 2 * block_columns || count > length / 8) return 0;
    double balanced = std::sqrt(static_cast<double>(length) * static_cast<double>(count)) / 3;
    return ceil_divide(std::max(2 * count, static_cast<int64_t>(balanced)), block_columns);
  }

  void order(int64_t row, std::byte *positions, Workers workers) {
    int64_t start = row * length_;
    int64_t found = length_;
    if (blocks_ > 0)
      found = list_leaders(start, workers);
    else
      workers.for_ranges(length_, 2, [&](int64_t first, int64_t end) {
        read(start, first, 1, end - first, &entries_[first]);
      });
    sort_entries(std::span(entries_.data(), found), spare_.data(), count_, workers);
    workers.for_ranges(count_, 1, [&](int64_t first, int64_t end) {
      for (int64_t i = first; i < end; ++i)
        store_unaligned(positions, i, entry_position(entries_[i]));
    });
  }

private:
  using Key = SortKey<Entry>;

  int64_t columns() const { return blocks_ * block_columns; }

  /// Fewer than `count_` columns beat the threshold. Ties add fewer than `count_` entries and one
  /// block, and the tail is shorter than `columns()`.
  int64_t max_candidates() const {
    if (blocks_ == 0) return length_;
    return std::min(length_, (count_ + block_columns) * depth_ + count_ + columns());
  }

  /// `start`, here and below, is the index in `x_` of the row's first element.
  void read(int64_t start, int64_t first, int64_t step, int64_t count, Entry *target) const {
    read_entries(x_, descending_, start, first, step, count, target);
  }

  /// NaNs are skipped, so a column of NaNs alone gets the key of the worst number.
  void find_bests(int64_t start, int64_t block) {
    with_keyed_type<Entry>(x_.dtype(), [&]<typename T>(T) {
      using Limits = std::numeric_limits<StoredAs<T>>;
      StoredAs<T> highest = Limits::has_infinity ? Limits::infinity() : Limits::max();
      StoredAs<T> lowest = Limits::has_infinity ? -highest : Limits::lowest();
      const std::byte *first = x_.bytes() + (start + block * depth_ * block_columns) * sizeof(T);
      auto bests = descending_ ? best_of_columns(first, depth_, lowest, std::greater())
                               : best_of_columns(first, depth_, highest, std::less());
      std::ranges::transform(bests, &bests_[block * block_columns], [&](StoredAs<T> best) {
        return sort_key<Entry>(static_cast<T>(best), descending_);
      });
    });
  }

  /// Lists the elements whose keys reach `threshold`, and returns their number. Once there are
  /// enough, later elements that only tie with the threshold cannot be needed.
  int64_t list_reaching(int64_t start, Key threshold) {
    int64_t found = 0;
    auto add = [&](int64_t first, int64_t step, int64_t count, Key limit) {
      std::span added(&entries_[found], count);
      read(start, first, step, count, added.data());
      Entry *next = added.data();
      for (Entry entry : added) {
        *next = entry;
        next += entry_key(entry) <= limit;
      }
      found = next - entries_.data();
    };
    for (int64_t block = 0; block <= blocks_; ++block) {
      if (found >= count_ && threshold == 0) break;
      Key limit = found >= count_ ? threshold - 1 : threshold;
      int64_t first = block * depth_ * block_columns;
      if (block == blocks_)
        add(first, 1, length_ - first, limit);
      else
        for (int64_t column = 0; column < block_columns; ++column)
          if (bests_[block * block_columns + column] <= limit)
            add(first + column, block_columns, depth_, limit);
    }
    return found;
  }

  /// Lists a subset of the row that includes its first `count_` elements, and returns its size.
  int64_t list_leaders(int64_t start, Workers workers) {
    workers.worth(length_ / 2).for_each(blocks_, [&](int64_t block) { find_bests(start, block); });
    std::span<const Key> bests(bests_.data(), columns());
    int64_t found = list_reaching(start, key_ranked_at(bests, count_ - 1, &bests_[columns()]));
    // Too few are found only if NaNs are needed too.
    return found >= count_ ? found : list_reaching(start, last_sort_key<Entry>);
  }

  ArrayView x_;
  int64_t length_, count_;
  bool descending_;
  int64_t blocks_, depth_;
  /// The best key of each column, and as many spare keys.
  ScratchArray<Key> bests_;
  ScratchArray<Entry> entries_, spare_;
};

void order_rows(RuntimeOpCall &call) {
  const ArrayView &x = call.operands[0];
  int64_t length = x.shape().back();
  int64_t count = call.arguments[0];
  if (call.results[0].size() == 0) return;
  with_entry_type(x.dtype(), length, [&]<typename Entry>(Entry) {
    if (length <= max_short_length && count <= max_short_count)
      return call.workers.for_ranges(
          x.size() / length, length * (count + 2), [&](int64_t first, int64_t end) {
            (count <= 2 ? order_short_rows<Entry, 2>
                        : order_short_rows<Entry, max_short_count>)(call, first, end);
          });
    bool sorts_all = RowSorter<Entry>::blocks_for(length, count) == 0;
    call.workers.for_problems(
        x.size() / length, sorts_all ? length * sort_cycles : length + 4 * count * sort_cycles,
        [&] { return RowSorter<Entry>(x, count, call.arguments[1] != 0); },
        [&](RowSorter<Entry> &sorter, int64_t row, Workers workers) {
          sorter.order(row, call.results[0].bytes() + row * count * sizeof(int64_t), workers);
        });
  });
}

} // namespace

std::vector<RuntimeOp> sorting_runtime_ops() { return {{"order_rows", order_rows}}; }

} // namespace sartor
