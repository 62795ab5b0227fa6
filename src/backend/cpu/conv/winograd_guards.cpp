#include "backend/cpu/conv/winograd_guards.h"

#include "backend/cpu/gemm/register_tile.h"

#include <bit>
#include <cstring>

namespace sartor::codegen::cpu {
namespace {

// Weights that are all multiples of 2^-12 of the largest leave float32 enough bits for exact sums.
constexpr float max_exact_multiple = 0x1p12F;
// Below this, and with a finite sum of squares of the data, no product overflows.
constexpr float max_safe_weight = 0x1p40F;
constexpr int32_t float_exponent_bits = 0x7f800000;
// The patch's L2 norm may be 64 times that of a block's row. Pixels of equal magnitude give a ratio
// of 3 to 6.
constexpr double max_square_ratio = 4096;
// A smaller sum may have lost squares to underflow.
constexpr double min_block_squares = 0x1p-100;

bool is_safe_filter(const std::vector<float> &weights) {
  // Magnitudes order as their bits do, with NaN last. Unlike a loop on floats, this one vectorises.
  int32_t largest = 0, has_negative = 0, has_positive = 0;
  for (float weight : weights) {
    largest = std::max(largest, std::bit_cast<int32_t>(weight) & INT32_MAX);
    has_negative |= weight < 0;
    has_positive |= weight > 0;
  }
  if (largest >= std::bit_cast<int32_t>(max_safe_weight)) return false;
  if (!has_negative || !has_positive) return has_negative == has_positive;
  auto power = std::bit_cast<float>(largest & float_exponent_bits);
  float scale = std::max(max_exact_multiple / power, 1.0F);
  return std::ranges::any_of(weights, [&](float weight) {
    return std::abs(weight * scale - std::rint(weight * scale)) != 0;
  });
}

Value sum_of_lanes(const Value &x) { return fold_lanes(x, std::plus()); }

} // namespace

bool are_safe_filters(const Array &weights, const StridedView &view) {
  Ints shape = evaluate(view.shape, {}), strides = evaluate(view.strides, {});
  // The test does not depend on the order of a filter's weights, so a dense one is copied whole.
  bool is_dense = strides[2] == 1 && strides[1] == shape[2] && strides[3] == shape[1] * shape[2];
  std::vector<float> filter(shape[1] * shape[2] * shape[3]);
  for (int64_t number = 0; number < shape[4]; ++number) {
    float *next = filter.data();
    if (is_dense)
      std::memcpy(next,
                  weights.bytes() + (view.offset.value() + number * strides[4]) * sizeof(float),
                  filter.size() * sizeof(float));
    for (int64_t y = 0; !is_dense && y < shape[1]; ++y)
      for (int64_t x = 0; x < shape[2]; ++x) {
        int64_t first = view.offset.value() + number * strides[4] + y * strides[1] + x * strides[2];
        for (int64_t channel = 0; channel < shape[3]; ++channel)
          std::memcpy(next++, weights.bytes() + (first + channel * strides[3]) * sizeof(float),
                      sizeof(float));
      }
    if (!is_safe_filter(filter)) return false;
  }
  return true;
}

Value are_safe_filters(const Pointer &panel, int64_t rows, int64_t nr, int lanes) {
  Code &code = *panel.code;
  Value zeros = code.number(0, DType::float32, lanes);
  auto add_filters = [&](const Value &column, const Values &safe_so_far) {
    auto add_range = [&](const Value &place, const Values &range) {
      Value weight = (panel + place).load(lanes);
      // The third value is the sum of magnitudes, which propagates a NaN.
      return Values{min(weight, range[0]), max(weight, range[1]),
                    range[2] + apply(Builtin::abs, weight)};
    };
    Values range = code.loop(column, rows * nr, nr, Values(3, zeros), add_range);
    Value largest = max(negated(range[0]), range[1]);
    Value power = bit_cast(bit_cast(largest, DType::int32) & float_exponent_bits, DType::float32);
    Value scale = max(max_exact_multiple / power, 1);
    auto add_fractions = [&](const Value &place, const Values &sum) {
      Value scaled = (panel + place).load(lanes) * scale;
      return Values{sum[0] + apply(Builtin::abs, scaled - apply(Builtin::rint, scaled))};
    };
    Value fractions = code.loop(column, rows * nr, nr, {zeros}, add_fractions)[0];
    Value is_safe = range[0] < 0;
    is_safe = is_safe & (0 < range[1]);
    is_safe = is_safe & (range[2] < max_safe_weight);
    is_safe = is_safe & equal_to(equal_to(fractions, 0), false);
    is_safe = is_safe | equal_to(range[2], 0);
    return Values{safe_so_far[0] & equal_to(any_lane(equal_to(is_safe, false)), false)};
  };
  return code.loop(0, nr, lanes, {code.number(true, DType::boolean)}, add_filters)[0];
}

PatchGuard::PatchGuard(Kernel &kernel, int outputs, int lanes)
    : code_(kernel.code), blocks_(outputs / 2), lanes_(lanes),
      row_sums_(kernel.add_scratch(int64_t{outputs + 2} * (blocks_ + 1) * lanes, DType::float32)) {}

Values PatchGuard::empty_row() const {
  return Values(blocks_ + 1, code_.number(0, DType::float32, lanes_));
}

Values PatchGuard::add(Values sums, const Values &pixels) const {
  for (size_t i = 0; i < pixels.size(); ++i) {
    Value &sum = i == 0 ? sums.back() : sums[(i - 1) / 2];
    sum = fma(pixels[i], pixels[i], sum);
  }
  return sums;
}

void PatchGuard::store_row(const Value &row, const Values &sums) const {
  store_rows(row_sums_ + row * ((blocks_ + 1) * lanes_), sums, 1, lanes_);
}

Value PatchGuard::is_safe(const Value &rows, const Value &columns) const {
  int row_length = blocks_ + 1;
  Values sums = load_vectors(row_sums_, int64_t{2 * blocks_ + 2} * row_length, lanes_);
  Value total, smallest;
  for (const Value &sum : sums) total = total ? total + sum : sum;
  total = sum_of_lanes(total);
  for (int y = 0; y < blocks_; ++y)
    for (int x = 0; x < blocks_; ++x) {
      int first = (2 * y + 1) * row_length + x;
      // Take the smaller of the two rows, so that one outlier cannot dominate the block. At the
      // image's edge the row below is padding, so use the window's row above.
      Value other = select(2 * y + 1 < rows, sums[first + row_length], sums[first - row_length]);
      Value block = sum_of_lanes(min(sums[first], other));
      Value is_used = 2 * y < rows;
      is_used = is_used & (2 * x < columns);
      smallest = smallest ? select(is_used, min(block, smallest), smallest) : block;
    }
  // Both comparisons are false for NaN, and the first for an infinite total.
  Value is_even = total < smallest * max_square_ratio;
  return is_even & (min_block_squares <= smallest);
}

} // namespace sartor::codegen::cpu
