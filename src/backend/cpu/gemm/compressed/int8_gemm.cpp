#include "backend/cpu/gemm/compressed/int8_gemm.h"

#include "backend/cpu/gemm/compressed/panels.h"
#include "backend/cpu/gemm/packed_data.h"
#include "backend/cpu/ir/byte_lookup.h"
#include "backend/cpu/ir/byte_pairs.h"
#include "backend/cpu/ir/prefetch.h"
#include "support/integer.h"
#include "support/platform/memory.h"

#include <bit>
#include <cmath>
#include <numeric>

namespace sartor::codegen::cpu {
namespace {

/// Whether the micro-kernel takes 8-bit weights as int8, and not as uint8.
bool has_signed_weights(const Microkernel &microkernel) {
  return microkernel.saturates || microkernel.needs.has(Feature::dotprod);
}

/// Reduces each of `vectors`, whose number is a power of two. The result has an equal run of lanes
/// for each, all of which hold its reduction.
Value folded_into_runs(Values vectors, const std::function<Value(Value, Value)> &combine) {
  int64_t lanes = vectors[0].lanes, half = lanes / 2;
  for (; vectors.size() > 1; half /= 2) {
    Ints low, high;
    for (int64_t i = 0; i < 2 * lanes; ++i) ((i & half) == 0 ? low : high).push_back(i);
    for (size_t i = 0; i < vectors.size(); i += 2) {
      Value first = shuffled(vectors[i], vectors[i + 1], low);
      vectors[i / 2] = combine(first, shuffled(vectors[i], vectors[i + 1], high));
    }
    vectors.resize(vectors.size() / 2);
  }
  Value x = vectors[0];
  for (; half > 0; half /= 2) {
    Ints partners = axis_range(0, lanes);
    for (int64_t &partner : partners) partner ^= half;
    x = combine(x, shuffled(x, x, partners));
  }
  return x;
}

/// The data as int8, block by block along K, and row by row within each. A row's block holds its
/// values, their float32 scale, and the term that corrects for the weights' zero points or
/// minimums.
class Int8Rows final : public PackedData {
public:
  Int8Rows(Kernel &kernel, const Contraction &contraction, const Tiling &tiling,
           const CompressedPanels &weights);

  void pack(const Value &first_row, const Value &count,
            const std::function<Pointer(const Value &)> &source) const override;
  std::optional<Pointer> multiply_panel(const Panel &panel) const override;

private:
  static constexpr int64_t max_block = 32, trailer_bytes = 8, kr = 4;
  /// The results of fewer rows are likely to be in the cache.
  static constexpr int64_t min_prefetched_rows = 32;
  /// In bytes. On Zen 5, twice this gains nothing, and half of it slows batches.
  static constexpr int64_t prefetch_distance = 8192;
  static constexpr double max_value = 127;

  /// One vector of columns of the weights that a block of the data meets.
  struct HeldWeights {
    /// The bytes for each k index.
    Values bytes;
    CompressedPanels::Factors factors;
  };

  int64_t block_bytes() const { return block_ + trailer_bytes; }
  Pointer block_at(const Value &number, const Operand &row) const {
    return rows_ + (number * code_.size(row_capacity_) + row) * block_bytes();
  }
  Pointer scale_of(const Pointer &block) const { return (block + block_).as(DType::float32); }
  /// If `folds_zero_`, this is the int32 that the block's sums start from. Otherwise it is the
  /// negated sum of the block's values, as float32, times the scale if `scales_correction`.
  Pointer correction_of(const Pointer &block) const {
    return (scale_of(block) + 1).as(folds_zero_ ? DType::int32 : DType::float32);
  }
  bool scales_correction() const { return weights_.op.minimum && weights_.common_zero == 0; }

  void round_blocks(const Pointer &source, const std::vector<Pointer> &targets) const;
  Value levels() const;
  HeldWeights unpacked(const Pointer &panel, const Value &number, int64_t place,
                       const Value &levels) const;
  Value data_at(const Pointer &row, int64_t k_index) const;
  Values block_sums(const std::vector<HeldWeights> &held, const std::vector<Pointer> &rows) const;
  void add_rows(const std::vector<HeldWeights> &held, const Pointer &data, int count,
                const Pointer &totals) const;
  void prefetch_share(const Panel &panel, const Value &number, const Value &rows_each) const;

  Code &code_;
  /// The table's entry, with the `multiply_add` that suits the weights' width.
  Microkernel microkernel_;
  const CompressedPanels &weights_;
  const CompressedFormat &format_;
  int lanes_;
  /// The length of the data's blocks, which divides that of the weights', and their number.
  int64_t block_, blocks_;
  /// Odd, so that one row's blocks spread over the cache's sets.
  Dim row_capacity_;
  /// Whether all weights have one zero point, a small integer, which then costs no arithmetic.
  bool folds_zero_;
  /// Without VNNI, the k indices whose products with narrow weights are summed in int16; else 0.
  int64_t int16_run_ = 0;
  Pointer rows_, totals_, table_;
};

Int8Rows::Int8Rows(Kernel &kernel, const Contraction &contraction, const Tiling &tiling,
                   const CompressedPanels &weights)
    : code_(kernel.code), microkernel_(*contraction.microkernel), weights_(weights),
      format_(weights.format), lanes_(tiling.tile.lanes),
      block_(std::gcd(format_.block_k, max_block)), blocks_(format_.k / block_),
      row_capacity_(Dim::min(tiling.rows, tiling.block_rows) / 2 * 2 + 1),
      folds_zero_(format_.zero_bytes == 0 && std::abs(weights.common_zero) <= 256 &&
                  weights.common_zero == std::trunc(weights.common_zero)),
      rows_(kernel.add_scratch(row_capacity_ * blocks_ * block_bytes(), DType::int8)),
      totals_(kernel.add_scratch(row_capacity_ * format_.nr, DType::float32)) {
  if (weights.op.table) table_ = kernel.read(weights.op.table).base;
  if (!microkernel_.saturates) return;
  bool has_whole_bytes = format_.value_bits == 8 || weights.op.table;
  microkernel_.multiply_add =
      has_whole_bytes ? add_signed_bytes_pmaddubsw : add_byte_pairs_in_int16;
  // Each k index adds two products, each less than 2^7 times 2^value_bits.
  if (!has_whole_bytes) int16_run_ = std::min<int64_t>(128 >> format_.value_bits, block_ / kr);
}

void Int8Rows::pack(const Value &first_row, const Value &count,
                    const std::function<Pointer(const Value &)> &source) const {
  // A few blocks share their reductions. The last group may overlap the one before it.
  auto group = static_cast<int64_t>(std::bit_floor(std::min<uint64_t>(blocks_, 4)));
  code_.loop(0, count, 1, [&](const Value &row) {
    Pointer floats = source(row);
    code_.loop(0, blocks_, group, [&](const Value &start) {
      Value number = min(start, blocks_ - group);
      std::vector<Pointer> targets{block_at(number, first_row + row)};
      while (std::ssize(targets) < group)
        targets.push_back(targets.back() + code_.size(row_capacity_ * block_bytes()));
      round_blocks(floats + number * block_, targets);
    });
  });
}

/// Rounds consecutive blocks of one row.
void Int8Rows::round_blocks(const Pointer &source, const std::vector<Pointer> &targets) const {
  auto lanes = static_cast<int>(std::min<int64_t>(lanes_, block_));
  int64_t count = std::ssize(targets), vectors = block_ / lanes, run = lanes / count;
  Values floats = load_vectors(source, count * vectors, lanes), bits(count), sums(count);
  for (int64_t i = 0; i < std::ssize(floats); ++i) {
    // As integers, the magnitudes keep their order, and a NaN is the largest.
    Value magnitude = bit_cast(floats[i], DType::int32) & INT32_MAX, &own = bits[i / vectors];
    own = own ? max(own, magnitude) : magnitude;
  }
  Value largest =
      bit_cast(folded_into_runs(bits, [](Value a, Value b) { return max(a, b); }), DType::float32);
  Value units = largest / max_value, divisors = select(0 < units, units, 1);
  for (int64_t i = 0; i < std::ssize(floats); ++i) {
    Value divisor = shuffled(divisors, divisors, Ints(lanes, i / vectors * run));
    Value rounded = nearest_integer(min(max(floats[i] / divisor, -max_value), max_value));
    (targets[i / vectors] + i % vectors * lanes).store(rounded);
    Value &own = sums[i / vectors];
    own = own ? own + rounded : rounded;
  }
  // The second term turns an infinity into a NaN, since its value cannot be stored.
  Value scales = units + largest * 0;
  int64_t zero = folds_zero_ ? static_cast<int64_t>(weights_.common_zero) : 1;
  Value corrections =
      convert(folded_into_runs(sums, std::plus()) * -zero, correction_of(targets[0]).dtype);
  if (scales_correction()) corrections = corrections * scales;
  for (int64_t i = 0; i < count; ++i) {
    scale_of(targets[i]).store(lane(scales, i * run));
    if (zero != 0) correction_of(targets[i]).store(lane(corrections, i * run));
  }
}

/// The 16 bytes that the stored values index, or null.
Value Int8Rows::levels() const {
  if (!weights_.op.table) return {};
  Value bytes = table_.as(DType::uint8).load(16);
  return has_signed_weights(microkernel_) ? bytes : bytes + 128;
}

/// The panel's columns from `place` on, for the data's block `number`.
Int8Rows::HeldWeights Int8Rows::unpacked(const Pointer &panel, const Value &number, int64_t place,
                                         const Value &levels) const {
  constexpr uint32_t ones = 0x01010101;
  int64_t k_indices = block_ / kr;
  CompressedPanels::Block block =
      weights_.block_at(panel, split_index(number, format_.block_k / block_).first);
  Value part = split_index(number, format_.super_k() / block_).second;
  HeldWeights held{Values(k_indices), weights_.factors_at(block, code_.size(place))};
  for (const BitPlane &plane : format_.values().planes) {
    // In a narrow plane, several blocks share a word.
    int64_t bits = k_indices * plane.bits;
    auto [row, slot] = split_index(part, std::max<int64_t>(8 / bits, 1));
    Pointer words = (block.start + plane.offset).as(DType::uint32) +
                    (row * (std::max<int64_t>(bits / 8, 1) * format_.nr) + place);
    for (int64_t i = 0; i < k_indices; ++i) {
      Value word = (words + i * plane.bits / 8 * format_.nr).load(lanes_);
      if (bits < 8) word = word >> convert(slot * bits, DType::uint32);
      int64_t shift = plane.first_bit - plane.shift_of(i * kr);
      word =
          (shift < 0 ? word >> -shift : word << shift) & (plane.mask() * ones << plane.first_bit);
      held.bytes[i] = held.bytes[i] ? held.bytes[i] | word : word;
    }
  }
  if (levels)
    for (Value &bytes : held.bytes) bytes = looked_up_bytes(levels, bytes);
  return held;
}

/// The row's four bytes at this k index, in every lane.
Value Int8Rows::data_at(const Pointer &row, int64_t k_index) const {
  Pointer words = row.as(DType::int32);
  if (!code_.target.is_arm() || block_ < lanes_ * kr)
    return splat((words + k_index).load(), lanes_);
  // Arm's dot product can pick a lane, so one load serves four k indices.
  Value four = (words + k_index / lanes_ * lanes_).load(lanes_);
  return shuffled(four, four, Ints(lanes_, k_index % lanes_));
}

/// Each row's int32 sums over one block.
Values Int8Rows::block_sums(const std::vector<HeldWeights> &held,
                            const std::vector<Pointer> &rows) const {
  Value zero = code_.number(0, DType::int32, lanes_);
  bool corrects = folds_zero_ && weights_.common_zero != 0;
  Values sums;
  for (const Pointer &row : rows)
    sums.insert(sums.end(), held.size(),
                corrects ? splat(correction_of(row).load(), lanes_) : zero);
  Values pairs(sums.size(), zero), &targets = int16_run_ > 0 ? pairs : sums;
  for (int64_t k_index = 0; k_index < block_ / kr; ++k_index) {
    auto target = targets.begin();
    for (const Pointer &row : rows) {
      Value data = data_at(row, k_index);
      for (const HeldWeights &weights : held) {
        *target = microkernel_.multiply_add(*target, data, weights.bytes[k_index]);
        // Without the barrier, LLVM computes all rows' products first and spills.
        if (!code_.target.is_arm()) scheduling_barrier({*target});
        ++target;
      }
    }
    if (int16_run_ == 0 || (k_index + 1) % int16_run_ != 0) continue;
    Value ones = code_.number(0x00010001, DType::int32, lanes_);
    for (size_t i = 0; i < sums.size(); ++i)
      sums[i] = add_pairs_pmaddwd(sums[i], std::exchange(pairs[i], zero), ones);
  }
  return sums;
}

/// Adds one block's products to the `totals` of `count` rows.
void Int8Rows::add_rows(const std::vector<HeldWeights> &held, const Pointer &data, int count,
                        const Pointer &totals) const {
  std::vector<Pointer> rows{data};
  while (std::ssize(rows) < count) rows.push_back(rows.back() + block_bytes());
  Values sums = block_sums(held, rows);
  for (int64_t row = 0, i = 0; row < count; ++row) {
    Value scale = scale_of(rows[row]).load();
    Value correction = folds_zero_ ? Value() : correction_of(rows[row]).load();
    for (int64_t vector = 0; vector < std::ssize(held); ++vector, ++i) {
      const auto &[weight_scale, zero, minimum] = held[vector].factors;
      Pointer place = totals + (row * format_.nr + vector * lanes_);
      Value sum = convert(sums[i], DType::float32), total = place.load(lanes_);
      if (correction && zero) sum = fma(zero, correction, sum);
      if (minimum)
        total = fma(minimum, scales_correction() ? correction : correction * scale, total);
      place.store(fma(sum, weight_scale * scale, total));
    }
  }
}

/// Prefetches a block's worth of weights, which may lie in the upcoming panel, and of the results.
void Int8Rows::prefetch_share(const Panel &panel, const Value &number,
                              const Value &rows_each) const {
  int64_t share = ceil_divide(format_.panel_bytes(), blocks_);
  if (panel.upcoming.handle) {
    int64_t size = format_.panel_bytes();
    Value ahead = number * share + std::min(prefetch_distance, size);
    Pointer first = select(ahead < size, panel.weights, panel.upcoming + -size) + ahead;
    for (int64_t line = 0; line < share; line += cache_line_bytes) prefetch_into_l1(first + line);
  }
  if (!panel.prefetch_results) return;
  code_.when(min_prefetched_rows <= panel.rows, [&] {
    Value first = number * rows_each;
    panel.prefetch_results(first, min(rows_each, panel.rows - first));
  });
}

std::optional<Pointer> Int8Rows::multiply_panel(const Panel &panel) const {
  // The weights take half of the registers. A few rows at a time hide the dot products' latency.
  int64_t held_vectors = code_.target.vector_registers / 2 / (max_block / kr);
  int rows_together = microkernel_.saturates ? 2 : 3;
  Value grouped = panel.rows - split_index(panel.rows, rows_together).second;
  Value rows_each = split_index(panel.rows + (blocks_ - 1), blocks_).first;
  Value zeros = code_.number(0, DType::float32, lanes_);
  code_.loop(0, panel.rows, 1, [&](const Value &row) {
    store_rows(totals_ + row * format_.nr, Values(panel.vectors, zeros), 1, lanes_);
  });
  code_.free_vector_registers();
  Value table = levels();
  code_.loop(0, blocks_, 1, [&](const Value &number) {
    prefetch_share(panel, number, rows_each);
    for (int64_t first = 0; first < panel.vectors; first += held_vectors) {
      std::vector<HeldWeights> held;
      for (int64_t i = first; i < std::min<int64_t>(first + held_vectors, panel.vectors); ++i)
        held.push_back(unpacked(panel.weights, number, i * lanes_, table));
      auto add = [&](const Value &row, int count) {
        add_rows(held, block_at(number, row), count, totals_ + (row * format_.nr + first * lanes_));
      };
      code_.loop(0, grouped, rows_together, [&](const Value &row) { add(row, rows_together); });
      for (int rest = 1; rest < rows_together; ++rest)
        code_.when(equal_to(panel.rows - grouped, rest), [&] { add(grouped, rest); });
    }
  });
  return totals_;
}

} // namespace

bool suits_int8_gemm(const NestedLoad &weights) {
  if (!weights.scale || !is_integer(weights.x.dtype())) return false;
  if (weights.table) return weights.table.dtype() == DType::int8;
  // Each super-block's values must fill whole words, which the wider types always do.
  int bits = dtype_bits(weights.x.dtype());
  return bits == 4 || bits == 8 ||
         (bits == 2 && weights.x.rank() == 2 && weights.x.dim(0) / weights.scale.dim(0) % 16 == 0);
}

CompressedFormat int8_gemm_format(const NestedLoad &weights, int64_t k, int64_t nr,
                                  const Microkernel &microkernel) {
  return CompressedFormat::for_dot_products(
      weights, k, nr, has_signed_weights(microkernel) ? DType::int8 : DType::uint8);
}

KSlices int8_gemm_slices(const Dim &k) { return {1, k.value() / 4, k.value()}; }

std::unique_ptr<PackedWeights>
pack_int8_gemm_weights(Kernel &kernel, const Contraction &contraction, const Tiling &tiling) {
  NestedLoad op = dequantization_of(kernel.region.fusion_root(), 1).value();
  CompressedFormat format = int8_gemm_format(op, contraction.weights.k().value(), tiling.tile.nr(),
                                             *contraction.microkernel);
  auto panels = std::make_unique<CompressedPanels>(kernel, contraction, tiling, op, format);
  if (op.table && !has_signed_weights(*contraction.microkernel)) panels->common_zero += 128;
  return panels;
}

std::unique_ptr<PackedData> pack_int8_gemm_data(Kernel &kernel, const Contraction &contraction,
                                                const Tiling &tiling,
                                                const PackedWeights &weights) {
  return std::make_unique<Int8Rows>(kernel, contraction, tiling,
                                    static_cast<const CompressedPanels &>(weights));
}

} // namespace sartor::codegen::cpu
