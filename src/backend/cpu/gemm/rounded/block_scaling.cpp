#include "backend/cpu/gemm/rounded/block_scaling.h"

#include "backend/cpu/loops/shuffles.h"
#include "support/integer.h"
#include "support/platform/memory.h"

#include <bit>
#include <cmath>
#include <numeric>

namespace sartor::codegen::cpu {
namespace {

// The error grows with the square root of a block's length, and each block costs a conversion of
// the sums.
constexpr int64_t max_block_length = 256;
constexpr int64_t block_alignment = 32;
// Adding this rounds a small float to an integer, and leaves that in the lowest bits.
constexpr float int16_rounder = 0x1.8p23F;

int64_t block_length_for(const Dim &k) {
  if (!k.is_constant()) return max_block_length;
  int64_t fewest = ceil_divide(k.value(), max_block_length);
  if (fewest <= 1) return round_up(k.value(), 2);
  for (int64_t count = fewest; count <= fewest + 2; ++count)
    if (k.value() % (count * block_alignment) == 0) return k.value() / count;
  return round_up(ceil_divide(k.value(), fewest), block_alignment);
}

void write_scaled_block(const float *floats, const float *balance, int64_t count, int64_t nr,
                        int16_t *pairs, float *scales) {
  std::vector<double> squares(nr), largest(nr);
  auto inverse = [&](int64_t row) { return balance[row] > 0 ? 1.0 / balance[row] : 0.0; };
  for (int64_t row = 0; row < count; ++row) {
    double factor = inverse(row);
    for (int64_t i = 0; i < nr; ++i) {
      double weight = floats[row * nr + i] * factor, square = weight * weight;
      squares[i] += square;
      largest[i] = std::max(largest[i], square);
    }
  }
  std::vector<double> multipliers(nr);
  for (int64_t i = 0; i < nr; ++i) {
    double scale =
        std::max(std::sqrt(squares[i]) / weight_block_norm, std::sqrt(largest[i]) / INT16_MAX);
    scales[i] = std::isfinite(squares[i]) ? static_cast<float>(scale) : NAN;
    multipliers[i] = std::isnormal(scale) ? 1 / scale : 0;
  }
  for (int64_t row = 0; row < count; ++row) {
    double factor = inverse(row);
    int16_t *target = pairs + row / 2 * 2 * nr + row % 2;
    for (int64_t i = 0; i < nr; ++i) {
      auto scaled = static_cast<float>(floats[row * nr + i] * factor * multipliers[i]);
      target[2 * i] = static_cast<int16_t>(std::bit_cast<int32_t>(scaled + int16_rounder));
    }
  }
}

} // namespace

ScaledBlocks::ScaledBlocks(const Dim &k) : ScaledBlocks(k, block_length_for(k)) {}

ScaledBlocks::ScaledBlocks(const Dim &k, int64_t length)
    : k(k), count(Dim::max(ceil_divide(k, length), 1)), length(length) {}

Value ScaledBlocks::pairs_in(const Value &number) const {
  Code &code = code_of(number);
  if (k.is_constant() && round_up(k.value(), 2) % length == 0) return code.size(length / 2);
  return min(code.size(ceil_divide(k, 2)) - number * (length / 2), length / 2);
}

int64_t ScaledBlocks::data_step(int lanes) const { return round_up(length, lanes); }

ScaledRows::ScaledRows(const ScaledBlocks &blocks, const Dim &rows, const Pointer &memory)
    : rows_(rows), step_(blocks.data_step(memory.code->target.lanes(DType::float32))),
      values_(memory.as(DType::int16)),
      scales_((values_ + memory.code->size(blocks.count * rows * step_)).as(DType::float32)) {}

Dim ScaledRows::bytes(const ScaledBlocks &blocks, const Dim &rows, const Target &target) {
  int64_t step = blocks.data_step(target.lanes(DType::float32));
  return blocks.count * rows * (step * dtype_size(DType::int16) + dtype_size(DType::float32));
}

Pointer ScaledRows::values_at(const Value &block, const Value &row) const {
  return values_ + (block * values_.code->size(rows_) + row) * step_;
}

Pointer ScaledRows::scales_at(const Value &block, const Value &row) const {
  return scales_ + (block * scales_.code->size(rows_) + row);
}

void write_balance(int64_t k, int64_t panels, int64_t nr,
                   const std::function<const float *(int64_t)> &read, float *balance) {
  std::vector<double> rows(k), columns(nr), terms(nr);
  for (int64_t panel = 0; panel < panels; ++panel) {
    const float *floats = read(panel);
    std::ranges::fill(columns, 0);
    for (int64_t row = 0; row < k; ++row)
      for (int64_t i = 0; i < nr; ++i)
        columns[i] += double{floats[row * nr + i]} * floats[row * nr + i];
    for (double &column : columns) column = std::isnormal(column) ? 1 / column : 0;
    for (int64_t row = 0; row < k; ++row) {
      for (int64_t i = 0; i < nr; ++i) {
        double term = double{floats[row * nr + i]} * floats[row * nr + i] * columns[i];
        terms[i] = std::isnan(term) ? 0 : term;
      }
      rows[row] += std::reduce(terms.begin(), terms.end());
    }
  }
  double largest = std::ranges::max(rows);
  // The lower limit keeps the balanced data clear of subnormals.
  constexpr double min_balance = 0x1p-40;
  for (int64_t row = 0; row < k; ++row)
    balance[row] = rows[row] > 0
                       ? static_cast<float>(std::max(std::sqrt(rows[row] / largest), min_balance))
                       : 0;
}

void write_scaled_panels(const ScaledBlocks &blocks, int64_t panels, int64_t nr,
                         const std::function<const float *(int64_t)> &read,
                         const std::function<std::byte *(int64_t)> &target, float *balance) {
  int64_t k = blocks.k.value();
  write_balance(k, panels, nr, read, balance);
  for (int64_t panel = 0; panel < panels; ++panel) {
    const float *floats = read(panel);
    auto *rows = reinterpret_cast<float *>(target(panel));
    for (int64_t first = 0; first < k; first += blocks.length, rows += blocks.panel_rows() * nr)
      write_scaled_block(floats + first * nr, balance + first, std::min(blocks.length, k - first),
                         nr, reinterpret_cast<int16_t *>(rows), rows + blocks.length / 2 * nr);
  }
}

BlockFactors block_factors(const std::function<Value(const Value &)> &squares, const Value &live) {
  constexpr double min_squares = 0x1p-100, max_float = 0x1p126;
  Value first = squares({});
  Code &code = code_of(first);
  Value one = code.number(1, DType::float32, first.lanes);
  Value factor = select(first < min_squares, 0x1p100, select(max_float < first, 0x1p-80, one));
  Value is_rare = equal_to(equal_to(factor, 1), false);
  Value total = code.branch(
      any_lane(live ? is_rare & live : is_rare), [&] { return Values{squares(factor)}; },
      [&] { return Values{first}; })[0];
  Value multiplier = min(data_block_norm / apply(Builtin::sqrt, total) * factor, max_float);
  return {multiplier, fma(total, 0, 1 / multiplier)};
}

Value rounded_to_int16(const Value &x, const Operand &multiplier) {
  return bit_cast(fma(x, multiplier, double{int16_rounder}), DType::int32);
}

Value int16_pair(const Value &low, const Value &high) { return (low & 0xffff) | (high << 16); }

void emit_scaled_block(const ScaledBlocks &blocks, const Value &block, const Pointer &floats,
                       const Dim &step, const Value &columns, int64_t nr, const Pointer &target) {
  Code &code = *floats.code;
  int lanes = code.target.lanes(DType::float32);
  Value zeros = code.number(0, DType::float32, lanes);
  Value pairs = blocks.pairs_in(block), left = code.size(blocks.k) - block * blocks.length;
  code.loop(0, columns, lanes, [&](const Value &column) {
    auto pair_at = [&](const Value &pair) {
      Pointer first = floats + (pair * 2 * code.size(step) + column);
      Pointer second = first + code.size(step);
      if (blocks.k % 2 == 0) return Values{first.load(lanes), second.load(lanes)};
      Value is_whole = pair * 2 + 1 < left;
      return Values{first.load(lanes),
                    select(is_whole, select(is_whole, second, first).load(lanes), zeros)};
    };
    BlockFactors factors = block_factors([&](const Value &factor) {
      Values sums = code.loop(0, pairs, 1, {zeros, zeros}, [&](const Value &pair, Values carried) {
        for (size_t i = 0; Value x : pair_at(pair)) {
          if (factor) x = x * factor;
          carried[i] = fma(x, x, carried[i]);
          ++i;
        }
        return carried;
      });
      return sums[0] + sums[1];
    });
    Pointer rows = target + column;
    code.loop(0, pairs, 1, [&](const Value &pair) {
      Values x = pair_at(pair);
      Value low = rounded_to_int16(x[0], factors.multiplier);
      (rows + pair * nr)
          .as(DType::int32)
          .store(int16_pair(low, rounded_to_int16(x[1], factors.multiplier)));
    });
    (rows + blocks.length / 2 * nr).store(factors.scale);
  });
}

void emit_scaled_panel(const ScaledBlocks &blocks, const Pointer &floats, const Dim &step,
                       const Value &columns, int64_t nr, const Pointer &target) {
  Code &code = *floats.code;
  code.loop(0, code.size(blocks.count), 1, [&](const Value &block) {
    emit_scaled_block(blocks, block, floats + block * blocks.length * code.size(step), step,
                      columns, nr, target + block * (blocks.panel_rows() * nr));
  });
}

RowQuantizer::RowQuantizer(Kernel &kernel)
    : code_(kernel.code), lanes_(kernel.target.lanes(DType::float32)),
      squares_(kernel.add_scratch(int64_t{lanes_} * lanes_, DType::float32)),
      multipliers_(kernel.add_scratch(lanes_, DType::float32)) {}

void RowQuantizer::quantize(const ScaledBlocks &blocks, const Value &block,
                            const Rows &rows) const {
  Span span = Span::part({blocks.k, 0}, block, blocks.length);
  // Two registers in each iteration halve the chain of additions.
  int width = blocks.k % (2 * lanes_) == 0 && blocks.length % (int64_t{2} * lanes_) == 0
                  ? 2 * lanes_
                  : lanes_;
  auto over_row = [&](const Value &row, const Values &initial, const auto &body) {
    Pointer source = rows.source(row), balance = rows.balance ? rows.balance(row) : Pointer();
    return for_each_vector(
        span, width, initial, [&](const Value &k, const Lanes &where, const Values &carried) {
          Value x = (source + k).load(width, where.mask);
          return body(k, rows.balance ? x * (balance + k).load(width, where.mask) : x, carried);
        });
  };
  auto squares = [&](const Value &factors) {
    if (factors) multipliers_.store(factors);
    code_.loop(0, rows.count, 1, [&](const Value &row) {
      Value sum = over_row(row, {code_.number(0, DType::float32, width)},
                           [&](const Value &, Value x, const Values &so_far) {
                             if (factors) x = x * (multipliers_ + row).load();
                             return Values{fma(x, x, so_far[0])};
                           })[0];
      if (width > lanes_)
        sum = shuffled(sum, sum, axis_range(0, lanes_)) +
              shuffled(sum, sum, axis_range(lanes_, width));
      (squares_ + row * lanes_).store(sum);
    });
    return sums_of_lanes(load_vectors(squares_, lanes_, lanes_));
  };
  Value live = code_.first_lanes(rows.count, lanes_);
  BlockFactors factors = block_factors(squares, live);
  multipliers_.store(factors.multiplier);
  rows.scales.store(factors.scale, live);
  code_.loop(0, rows.count, 1, [&](const Value &row) {
    Value multiplier = (multipliers_ + row).load();
    Pointer target = rows.target(row), upcoming = rows.upcoming ? rows.upcoming(row) : Pointer();
    over_row(row, {}, [&](const Value &k, const Value &x, const Values &) {
      if (rows.upcoming)
        for (int64_t i = 0; i < width; i += cache_line_bytes / sizeof(float))
          (upcoming + (k - span.begin) + i).prefetch();
      (target + (k - span.begin)).store(convert(rounded_to_int16(x, multiplier), DType::int16));
      return Values{};
    });
  });
}

Values multiply_block(const ScaledBlocks &blocks, const Value &pairs, const TileOperands &operands,
                      const std::vector<Pointer> &row_scales, int vectors, int unroll,
                      int64_t streams) {
  Code &code = code_of(pairs);
  int lanes = code.target.lanes(DType::float32);
  TileOperands integers = operands;
  integers.weights = operands.weights.as(DType::int32);
  Values sums(operands.rows.size() * vectors, code.number(0, DType::int32, lanes));
  sums = streams > 0 ? accumulate_tile_streamed(sums, integers, blocks.length / 2, streams)
                     : accumulate_tile(sums, integers, pairs, unroll);
  Values column_scales = load_vectors(
      (integers.weights + blocks.length / 2 * operands.weight_k_stride).as(DType::float32), vectors,
      lanes);
  for (size_t i = 0; i < sums.size(); ++i)
    sums[i] = convert(sums[i], DType::float32) * column_scales[i % vectors] *
              row_scales[i / vectors].load();
  return sums;
}

} // namespace sartor::codegen::cpu
