// The runtime ops for unique and non-zero, whose result sizes depend on data.
#include "runtime/ops/runtime_op.h"

#include "runtime/ops/sort_entries.h"

#include <numeric>

namespace sartor {
namespace {

/// Writes each `i` below `length` for which `is_chosen(i)` holds, in order, to the int64 array
/// `target`. Returns how many there are.
template <typename IsChosen>
int64_t list_chosen(int64_t length, IsChosen is_chosen, std::byte *target, Workers workers) {
  constexpr int64_t part_length = 16384;
  int64_t parts = ceil_divide(length, part_length);
  RunVector<int64_t> offsets(parts + 1);
  workers = workers.worth(2 * length);
  workers.for_each(parts, [&](int64_t part) {
    int64_t count = 0, end = std::min(length, (part + 1) * part_length);
    for (int64_t i = part * part_length; i < end; ++i) count += is_chosen(i);
    offsets[part + 1] = count;
  });
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  workers.for_each(parts, [&offsets, is_chosen, target](int64_t part) {
    // Storing every candidate avoids a branch: the next overwrites one that is not chosen.
    for (int64_t i = part * part_length, at = offsets[part], end = offsets[part + 1]; at < end;
         at += is_chosen(i++))
      store_unaligned(target, at, i);
  });
  return offsets.back();
}

/// Zeroes an int64 result from the element `used` on.
void pad_with_zeros(const ArrayView &result, int64_t used, Workers workers) {
  workers.for_ranges(result.size() - used, 1, [&](int64_t first, int64_t end) {
    std::fill_n(result.bytes() + (used + first) * sizeof(int64_t), (end - first) * sizeof(int64_t),
                std::byte{0});
  });
}

/// The rows of a matrix in lexicographic order, divided into runs of equal rows. They are sorted by
/// the first column, and then each run of more than one row by the next.
template <typename Entry>
class SortedRows {
public:
  /// If `nan_differs`, a row with a NaN equals no other.
  SortedRows(const ArrayView &x, bool nan_differs, Workers workers)
      : x_(x), rows_(x.shape()[0]), nan_flag_(nan_differs ? has_nan : 0), workers_(workers),
        entries_(rows_), spare_(rows_), flags_(rows_) {
    workers.for_ranges(rows_, 1, [&](int64_t first, int64_t end) {
      std::iota(&entries_[first], &entries_[end], static_cast<Entry>(first));
      std::fill(&flags_[first], &flags_[end], 0);
    });
    flags_[0] = starts_run;
    bool has_ties = true;
    for (int64_t column = 0; column < x.shape()[1] && std::exchange(has_ties, false); ++column)
      for (int64_t first = 0, end = 0; first < rows_; first = end) {
        end = column == 0 ? rows_ : first + 1;
        while (end < rows_ && !(flags_[end] & starts_run)) ++end;
        if (end - first == 1) continue;
        split_run(first, end - first, column);
        has_ties = true;
      }
  }

  int64_t row_at(int64_t place) const { return entry_position(entries_[place]); }

  /// Writes the place at which each group of equal rows starts, and returns how many there are.
  int64_t list_groups(int64_t *starts) const {
    return list_chosen(
        rows_, [flags = flags_.data()](int64_t place) { return flags[place] != 0; },
        reinterpret_cast<std::byte *>(starts), workers_);
  }

private:
  static constexpr uint8_t starts_run = 1, has_nan = 2;

  void split_run(int64_t start, int64_t length, int64_t column) {
    Entry *run = &entries_[start];
    const std::byte *matrix = x_.bytes();
    int64_t width = x_.shape()[1];
    workers_.for_ranges(length, 2, [&](int64_t first, int64_t end) {
      with_keyed_type<Entry>(x_.dtype(), [=]<typename T>(T) {
        for (int64_t i = first; i < end; ++i) {
          int64_t row = entry_position(run[i]);
          auto element = static_cast<T>(load_unaligned<StoredAs<T>>(matrix, row * width + column));
          run[i] = make_entry<Entry>(sort_key<Entry>(element, false), row);
        }
      });
    });
    sort_entries(std::span(run, length), spare_.data(), length, workers_);
    uint8_t *flags = &flags_[start], nan_flag = nan_flag_;
    workers_.for_ranges(length, 2, [=](int64_t first, int64_t end) {
      for (int64_t i = first; i < end; ++i) {
        auto key = entry_key(run[i]);
        flags[i] |= (i == 0 || key != entry_key(run[i - 1]) ? starts_run : 0) |
                    (key == last_sort_key<Entry> ? nan_flag : 0);
      }
    });
  }

  ArrayView x_;
  int64_t rows_;
  uint8_t nan_flag_;
  Workers workers_;
  ScratchArray<Entry> entries_, spare_;
  ScratchArray<uint8_t> flags_;
};

/// Fills the first three results of `distinct_rows`, but for their padding. Returns the number of
/// groups.
template <typename Entry>
int64_t group_equal_rows(RuntimeOpCall &call) {
  const ArrayView &x = call.operands[0];
  int64_t rows = x.shape()[0];
  bool is_sorted = call.arguments[0] != 0;
  SortedRows<Entry> sorted(x, call.arguments[1] == 0 && is_float(x.dtype()), call.workers);
  ScratchArray<int64_t> starts(rows + 1);
  int64_t count = sorted.list_groups(starts.data());
  starts[count] = rows;

  // Unless they are sorted, a group's number is how many groups appear before its first row.
  RunVector<int64_t> earlier(is_sorted ? 0 : rows);
  if (!is_sorted) {
    call.workers.for_ranges(count, 4, [&](int64_t first, int64_t end) {
      for (int64_t group = first; group < end; ++group) earlier[sorted.row_at(starts[group])] = 1;
    });
    std::exclusive_scan(earlier.begin(), earlier.end(), earlier.begin(), int64_t{0});
  }
  std::byte *firsts = call.results[0].bytes(), *groups = call.results[1].bytes();
  std::byte *sizes = call.results[2].bytes();
  call.workers.for_ranges(rows, 8, [&](int64_t place, int64_t end) {
    int64_t group = std::upper_bound(&starts[0], &starts[count], place) - &starts[1];
    for (; place < end; ++group) {
      int64_t first_row = sorted.row_at(starts[group]);
      int64_t number = is_sorted ? group : earlier[first_row];
      if (place == starts[group]) {
        store_unaligned(firsts, number, first_row);
        store_unaligned(sizes, number, starts[group + 1] - place);
      }
      for (int64_t stop = std::min(starts[group + 1], end); place < stop; ++place)
        store_unaligned(groups, sorted.row_at(place), number);
    }
  });
  return count;
}

void distinct_rows(RuntimeOpCall &call) {
  const ArrayView &x = call.operands[0];
  int64_t count = 0;
  if (x.shape()[0] > 0)
    with_entry_type(x.dtype(), x.shape()[0],
                    [&]<typename Entry>(Entry) { count = group_equal_rows<Entry>(call); });
  pad_with_zeros(call.results[0], count, call.workers);
  pad_with_zeros(call.results[2], count, call.workers);
  set_element(call.results[3], 0, count);
}

void true_positions(RuntimeOpCall &call) {
  const std::byte *flags = call.operands[0].bytes();
  int64_t count = list_chosen(
      call.operands[0].size(), [flags](int64_t i) { return flags[i] != std::byte{0}; },
      call.results[0].bytes(), call.workers);
  pad_with_zeros(call.results[0], count, call.workers);
  set_element(call.results[1], 0, count);
}

} // namespace

std::vector<RuntimeOp> selecting_runtime_ops() {
  return {{"distinct_rows", distinct_rows}, {"true_positions", true_positions}};
}

} // namespace sartor
