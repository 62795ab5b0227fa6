#include "backend/cpu/loops/strided.h"

#include "backend/cpu/loops/shuffles.h"
#include "support/shape/polynomial.h"
#include "support/shape/shape.h"

namespace sartor::codegen::cpu {
namespace {

// Each unit of the stride costs a masked store.
constexpr int64_t widest_near_store = 4;

bool is_at_most(const Dim &stride, int64_t limit) {
  return stride.is_constant() && stride.value() >= -limit && stride.value() <= limit;
}

/// One vector-sized range of the memory that a strided vector spans.
struct Window {
  int64_t start;
  /// For each element in the range, its lane in the strided vector, or the width if it has none.
  Ints lanes;

  /// The mask of the range's elements that belong to a lane that `mask` leaves on.
  Value wanted(Code &code, const Value &mask) const {
    auto width = static_cast<int>(lanes.size());
    Value on = mask ? mask : code.number(true, DType::boolean, width);
    return shuffled(on, code.number(false, DType::boolean, width), lanes);
  }
};

/// Covers a strided vector with windows. The last overlaps the one before, so that it ends at the
/// highest element.
std::vector<Window> windows_of(int64_t stride, int width) {
  int64_t lowest = std::min<int64_t>(stride * (width - 1), 0);
  int64_t end = std::max<int64_t>(stride * (width - 1), 0) + 1;
  std::vector<Window> windows;
  for (int64_t covered = lowest; covered < end; covered += width) {
    Window window{std::min(covered, end - width), {}};
    for (int64_t offset = window.start; offset < window.start + width; ++offset)
      window.lanes.push_back(offset >= covered && offset % stride == 0 ? offset / stride : width);
    windows.push_back(window);
  }
  return windows;
}

/// Emits a branch to `narrow` if offsets up to `extent` fit 32 bits, and otherwise to `wide`.
Value by_offset_size(Code &code, const Dim &extent, const std::function<Value()> &narrow,
                     const std::function<Value()> &wide) {
  return code.branch(
      code.size(extent) <= INT32_MAX, [&] { return Values{narrow()}; },
      [&] { return Values{wide()}; })[0];
}

} // namespace

bool is_near_for_loads(const Dim &stride, int width) { return is_at_most(stride, width / 2); }

bool is_near_for_stores(const Dim &stride, int width) {
  return stride != 0 && is_at_most(stride, std::min<int64_t>(width / 2, widest_near_store));
}

Value load_near(const Pointer &first, int64_t stride, int width, const Value &mask) {
  Value result;
  for (const Window &window : windows_of(stride, width)) {
    Value part = (first + window.start).load(width, mask ? window.wanted(*first.code, mask) : mask);
    Ints picks = axis_range(0, width);
    for (int i = 0; i < width; ++i)
      if (window.lanes[i] < width) picks[window.lanes[i]] = width + i;
    result = shuffled(result ? result : part, part, picks);
  }
  return result;
}

void store_near(const Pointer &first, int64_t stride, const Value &vector, const Value &mask) {
  for (const Window &window : windows_of(stride, vector.lanes))
    (first + window.start)
        .store(shuffled(vector, vector, window.lanes), window.wanted(*first.code, mask));
}

void store_interleaved(const Pointer &first, const Values &vectors) {
  int64_t count = std::ssize(vectors);
  int width = vectors[0].lanes;
  for (int64_t start = 0; start < count * width; start += width) {
    Value mixed = vectors[0];
    for (int64_t source = 0; source < count; ++source) {
      Ints picks = axis_range(0, width);
      for (int i = 0; i < width; ++i)
        if ((start + i) % count == source) picks[i] = width + (start + i) / count;
      mixed = shuffled(mixed, vectors[source], picks);
    }
    (first + start).store(mixed);
  }
}

Value load_each(const Pointer &first, const Value &offsets, const Value &mask) {
  Value safe = mask ? select(mask, offsets, 0) : offsets;
  Values elements;
  for (int i = 0; i < safe.lanes; ++i)
    elements.push_back(splat((first + convert(lane(safe, i), DType::int64)).load(), 1));
  return concatenated(elements);
}

Value pick_from_row(const Pointer &first, const Value &offsets, const Dim &extent,
                    const Value &mask) {
  Code &code = *first.code;
  int width = offsets.lanes;
  // x86 permutes 32-bit lanes in one instruction. With four lanes or fewer, loads are as fast.
  if (dtype_size(first.dtype) != 4 || width <= 4) return load_each(first, offsets, mask);
  auto narrow = [&] {
    Value places = convert(offsets, DType::int32);
    Value last_start = convert(code.size(Dim::max(extent - 2 * width, 0)), DType::int32);
    // Indices that are close together mostly rise or fall, so one of the ends is the lowest.
    Value ends = mask ? shuffled(places, places, {0}) : shuffled(places, places, {0, width - 1});
    Value lowest = fold_lanes(ends, [](Value a, Value b) { return min(a, b); });
    Value start = min(lowest, last_start);
    Value near = mask ? select(mask, places - start, 0) : places - start;
    auto half = [&](int begin) {
      Value inside = provably_at_most(2 * width, extent)
                         ? Value()
                         : code.first_lanes(code.size(extent) - begin, width);
      Value elements = (first + convert(start, DType::int64) + begin).load(width, inside);
      return permuted(elements, near & (width - 1));
    };
    auto from_window = [&] {
      Value lower = half(0);
      Value upper = half(width);
      return Values{select(near < width, lower, upper)};
    };
    return code.branch(
        any_lane((near | (2 * width - 1 - near)) < 0),
        [&] { return Values{load_each(first, places, mask)}; }, from_window)[0];
  };
  return by_offset_size(code, extent, narrow, [&] { return load_each(first, offsets, mask); });
}

} // namespace sartor::codegen::cpu
