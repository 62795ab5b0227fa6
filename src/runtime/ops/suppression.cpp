// The runtime op for non-max suppression. It works in the boxes' own type, since an overlap may
// equal the threshold exactly in that type.
#include "runtime/ops/runtime_op.h"

#include "runtime/ops/sort_entries.h"
#include "support/message.h"

namespace sartor {
namespace {

/// One box if `T` is a float, and one in each lane if it is a vector.
template <typename T>
struct BoxCorners {
  T low[2], high[2], area;
};

template <typename T>
BoxCorners<T> read_box(const std::byte *boxes, int64_t number, bool centered) {
  BoxCorners<T> box;
  for (int axis = 0; axis < 2; ++axis) {
    T a = load_unaligned<T>(boxes, number * 4 + axis);
    T b = load_unaligned<T>(boxes, number * 4 + axis + 2);
    box.low[axis] = centered ? a - b / 2 : std::min(a, b);
    box.high[axis] = centered ? a + b / 2 : std::max(a, b);
  }
  box.area = (box.high[0] - box.low[0]) * (box.high[1] - box.low[1]);
  return box;
}

bool any_lane_set(auto mask) {
  auto halves = std::bit_cast<std::array<uint64_t, 2>>(mask);
  return (halves[0] | halves[1]) != 0;
}

/// The limits of one call.
template <typename T>
struct SuppressionLimits {
  explicit SuppressionLimits(const RuntimeOpCall &call)
      : length(call.operands[1].shape()[2]),
        max_boxes(std::clamp<int64_t>(get_element<int64_t>(call.operands[3], 0), 0, length)),
        max_overlap(get_element<T>(call.operands[2], 0)), centered(call.arguments[0] != 0) {
    if (std::isnan(max_overlap) || max_overlap < 0 || max_overlap > 1)
      fail("iou_threshold must be from 0 to 1, got ", max_overlap);
    if (call.operands.size() > 4) threshold = get_element<T>(call.operands[4], 0);
  }

  int64_t length, max_boxes;
  T max_overlap;
  bool centered;
  std::optional<T> threshold;
};

/// Chooses the boxes of one class at a time.
template <typename T, typename Entry>
class BoxChooser {
public:
  explicit BoxChooser(const SuppressionLimits<T> &limits)
      : limits_(limits), entries_(limits.length), spare_(limits.length),
        kept_(ceil_divide(limits.max_boxes, lanes)) {}

  /// Writes `offset` plus the number of each box that stays, best first. Returns how many do.
  int64_t choose(const std::byte *boxes, const std::byte *scores, int64_t offset,
                 std::byte *positions, Workers workers) {
    int64_t candidates = list_candidates(scores), count = 0;
    for (int64_t next = 0, sorted = 0; next < candidates && count < limits_.max_boxes; ++next) {
      // The best few of many boxes often reach `max_boxes`, so the sort proceeds in stages.
      if (next == sorted) {
        sorted = 4 * (sorted + limits_.max_boxes);
        sort_entries(std::span(&entries_[next], candidates - next), spare_.data(), sorted - next,
                     workers);
      }
      int64_t number = entry_position(entries_[next]);
      BoxCorners<T> box = read_box<T>(boxes, number, limits_.centered);
      if (overlaps_kept(box, count)) continue;
      keep(box, count);
      store_unaligned(positions, count++, offset + number);
    }
    return count;
  }

private:
  static constexpr int lanes = 16 / sizeof(T);
  using Vector = typename Simd<T, lanes>::Vector;

  int64_t list_candidates(const std::byte *scores) {
    constexpr int64_t stretch = 4 * int64_t{lanes};
    Entry *next = entries_.data();
    bool takes_all = !limits_.threshold;
    T threshold = limits_.threshold.value_or(0);
    for (int64_t first = 0, length = limits_.length; first < length; first += stretch) {
      auto passing = [&](int i) {
        return load_unaligned<Vector>(scores + first * sizeof(T), i) > threshold;
      };
      // In a detector's output, few scores pass.
      if (!takes_all && first + stretch <= length &&
          !any_lane_set(passing(0) | passing(1) | passing(2) | passing(3)))
        continue;
      for (int64_t i = first, end = std::min(first + stretch, length); i < end; ++i) {
        T score = load_unaligned<T>(scores, i);
        *next = make_entry<Entry>(sort_key<Entry>(score, true), i);
        next += takes_all || score > threshold;
      }
    }
    return next - entries_.data();
  }

  /// Whether the intersection over union with one of the first `count` kept boxes is too large.
  bool overlaps_kept(const BoxCorners<T> &box, int64_t count) const {
    auto splat = [](T value) { return value - Vector{}; };
    for (const BoxCorners<Vector> &kept : std::span(kept_.data(), ceil_divide(count, lanes))) {
      auto extent = [&](int axis) {
        Vector high = splat(box.high[axis]), low = splat(box.low[axis]);
        return (kept.high[axis] < high ? kept.high[axis] : high) -
               (low < kept.low[axis] ? kept.low[axis] : low);
      };
      Vector height = extent(0), width = extent(1), shared = height * width;
      Vector overlap = shared / (box.area + kept.area - shared);
      if (any_lane_set((height > 0) & (width > 0) & (overlap > limits_.max_overlap))) return true;
    }
    return false;
  }

  void keep(const BoxCorners<T> &box, int64_t place) {
    BoxCorners<Vector> &kept = kept_[place / lanes];
    int64_t lane = place % lanes;
    if (lane == 0) kept = BoxCorners<Vector>(); // An empty box overlaps nothing.
    for (int axis = 0; axis < 2; ++axis) {
      kept.low[axis][lane] = box.low[axis];
      kept.high[axis][lane] = box.high[axis];
    }
    kept.area[lane] = box.area;
  }

  SuppressionLimits<T> limits_;
  ScratchArray<Entry> entries_, spare_;
  ScratchArray<BoxCorners<Vector>> kept_;
};

/// Returns how many boxes stay. The rest of the result is left undefined, since zeroing it would
/// often take longer than the op.
template <typename T, typename Entry>
int64_t suppress_overlaps(RuntimeOpCall &call) {
  SuppressionLimits<T> limits(call);
  const ArrayView &scores = call.operands[1];
  if (scores.size() == 0 || limits.max_boxes == 0) return 0;
  int64_t length = limits.length, rows = scores.size() / length;
  // Each class has room for `max_boxes` positions in the result. The gaps are closed afterwards.
  std::byte *positions = call.results[0].bytes();
  auto positions_of = [&](int64_t row) {
    return positions + row * limits.max_boxes * sizeof(int64_t);
  };
  RunVector<int64_t> counts(rows);
  call.workers.for_problems(
      rows, 2 * length + limits.max_boxes * sort_cycles,
      [&] { return BoxChooser<T, Entry>(limits); },
      [&](BoxChooser<T, Entry> &chooser, int64_t row, Workers workers) {
        int64_t first_box = row / scores.shape()[1] * length;
        counts[row] = chooser.choose(call.operands[0].bytes() + first_box * 4 * sizeof(T),
                                     scores.bytes() + row * length * sizeof(T), row * length,
                                     positions_of(row), workers);
      });
  int64_t total = 0;
  for (int64_t row = 0; row < rows; total += counts[row++])
    std::memmove(positions + total * sizeof(int64_t), positions_of(row),
                 counts[row] * sizeof(int64_t));
  return total;
}

void surviving_boxes(RuntimeOpCall &call) {
  const ArrayView &scores = call.operands[1];
  int64_t count = 0;
  if (scores.dtype() == DType::float64)
    count = suppress_overlaps<double, WideEntry>(call);
  else
    with_entry_type(scores.dtype(), scores.shape()[2],
                    [&]<typename Entry>(Entry) { count = suppress_overlaps<float, Entry>(call); });
  set_element(call.results[1], 0, count);
}

} // namespace

std::vector<RuntimeOp> suppression_runtime_ops() { return {{"surviving_boxes", surviving_boxes}}; }

} // namespace sartor
