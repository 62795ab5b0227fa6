#include "backend/cpu/loops/shuffles.h"

#include "support/shape/shape.h"

namespace sartor::codegen::cpu {
namespace {

// x86 interleaves cheaply only within groups of this many lanes.
constexpr int group_lanes = 4;

/// Alternates runs of `a` and `b`, from the first or the second half of each group.
Value interleaved(const Value &a, const Value &b, int run, int half) {
  std::vector<int64_t> picks;
  for (int lane = 0; lane < a.lanes; ++lane) {
    int place = lane % group_lanes;
    int source = lane - place + half * group_lanes / 2 + place / (2 * run) * run + place % run;
    picks.push_back(place / run % 2 * a.lanes + source);
  }
  return shuffled(a, b, picks);
}

void transpose_groups(Values &rows) {
  for (auto row = rows.begin(); row != rows.end(); row += group_lanes) {
    Values pairs;
    for (int i = 0; i < group_lanes; ++i)
      pairs.push_back(interleaved(row[i & 2], row[i | 1], 1, i % 2));
    for (int i = 0; i < group_lanes; ++i)
      row[i] = interleaved(pairs[i / 2], pairs[i / 2 + 2], 2, i % 2);
  }
}

/// Exchanges the blocks off the diagonal, in each square of two by two blocks.
void swap_blocks(Values &rows, int block) {
  int lanes = rows[0].lanes;
  std::vector<int64_t> upper, lower;
  for (int lane = 0; lane < lanes; ++lane) {
    upper.push_back(lane & block ? lanes + lane - block : lane);
    lower.push_back(upper.back() + block);
  }
  for (int i = 0; i < lanes; ++i) {
    if (i & block) continue;
    Value first = shuffled(rows[i], rows[i + block], upper);
    rows[i + block] = shuffled(rows[i], rows[i + block], lower);
    rows[i] = first;
  }
}

} // namespace

Values transposed(const Values &rows) {
  Values result = rows;
  bool has_groups = rows[0].lanes >= group_lanes;
  if (has_groups) transpose_groups(result);
  for (int block = has_groups ? group_lanes : 1; block < rows[0].lanes; block *= 2)
    swap_blocks(result, block);
  return result;
}

Value concatenated(Values parts) {
  int64_t lanes = std::ssize(parts) * parts[0].lanes;
  while (parts.size() > 1) {
    Values pairs;
    for (size_t i = 0; i < parts.size(); i += 2)
      pairs.push_back(shuffled(parts[i], parts[std::min(i + 1, parts.size() - 1)],
                               axis_range(0, std::min(int64_t{2} * parts[i].lanes, lanes))));
    parts = pairs;
  }
  return parts[0];
}

Values load_transposed(const Pointer &first, int64_t step, int lanes) {
  Values rows;
  for (int i = 0; i < lanes; ++i) rows.push_back((first + i * step).load(lanes));
  return transposed(rows);
}

Value sums_of_lanes(Values vectors) {
  int lanes = vectors[0].lanes;
  // Each round adds the even and the odd lanes of two vectors, and so halves their number.
  std::vector<int64_t> even(lanes), odd(lanes);
  for (int i = 0; i < lanes; ++i) even[i] = int64_t{2} * i, odd[i] = even[i] + 1;
  for (size_t count = vectors.size() / 2; count > 0; count /= 2)
    for (size_t i = 0; i < count; ++i) {
      Value evens = shuffled(vectors[2 * i], vectors[2 * i + 1], even);
      vectors[i] = evens + shuffled(vectors[2 * i], vectors[2 * i + 1], odd);
    }
  return vectors[0];
}

} // namespace sartor::codegen::cpu
