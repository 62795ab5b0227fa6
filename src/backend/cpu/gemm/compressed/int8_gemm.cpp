#include "backend/cpu/gemm/compressed/int8_gemm.h"

#include "backend/cpu/gemm/compressed/panels.h"
#include "backend/cpu/gemm/packed_data.h"
#include "backend/cpu/ir/byte_pairs.h"
#include "support/platform/memory.h"

#include <cmath>
#include <numeric>

namespace sartor::codegen::cpu {
namespace {

/// The data as int8. A row is a list of blocks, each of which holds its values, their float32
/// scale, and the term that corrects for the weights' zero points.
class Int8Rows final : public PackedData {
public:
  Int8Rows(Kernel &kernel, const Contraction &contraction, const Tiling &tiling,
           const CompressedPanels &weights);

  void pack(const Value &first_row, const Value &count,
            const std::function<Pointer(const Value &)> &source) const override;
  Values multiply(const Slice &slice, TileOperands operands) const override;

private:
  static constexpr int64_t max_block = 32, trailer_bytes = 8;
  static constexpr double max_value = 127;
  /// What a tile needs besides its sums and totals: weights, data, masks and temporaries.
  static constexpr int64_t working_registers = 8;

  /// The weights that one block of the data meets: their block, and their place in it.
  struct WeightPart {
    Pointer header, high_bits, values;
  };

  WeightPart part_for(const Pointer &panel, const Value &number) const;
  int64_t block_bytes() const { return block_ + trailer_bytes; }
  int64_t row_bytes() const { return blocks_ * block_bytes(); }
  Pointer scale_of(const Pointer &block) const { return (block + block_).as(DType::float32); }
  /// If `folds_zero_`, this is the int32 that the block's sums start from. Otherwise it is the
  /// negated sum of the block's values, as float32.
  Pointer correction_of(const Pointer &block) const {
    return (scale_of(block) + 1).as(folds_zero_ ? DType::int32 : DType::float32);
  }

  void round_block(const Pointer &source, const Pointer &target) const;
  Values unpacked(const WeightPart &part, int64_t quad, int vectors) const;
  Values block_sums(const Slice &slice, const std::vector<Pointer> &rows,
                    const WeightPart &part) const;
  void prefetch_share(const Prefetch &prefetch, const Value &number) const;

  Code &code_;
  /// The table's entry, with the `multiply_add` that suits the weights' width.
  Microkernel microkernel_;
  const CompressedPanels &weights_;
  const CompressedFormat &format_;
  TileShape tile_;
  /// The length of the data's blocks, which divides that of the weights', and their number.
  int64_t block_, blocks_;
  /// Whether all weights have one zero point, a small integer, which then costs no arithmetic.
  bool folds_zero_;
  /// Without VNNI, a whole block of products with 4-bit weights fits int16.
  bool sums_in_int16_;
  Pointer rows_, totals_;
};

Int8Rows::Int8Rows(Kernel &kernel, const Contraction &contraction, const Tiling &tiling,
                   const CompressedPanels &weights)
    : code_(kernel.code), microkernel_(*contraction.microkernel), weights_(weights),
      format_(weights.format), tile_(tiling.tile), block_(std::gcd(format_.block_k, max_block)),
      blocks_(format_.k / block_),
      folds_zero_(format_.zero_bytes == 0 && std::abs(weights.common_zero) <= 256 &&
                  weights.common_zero == std::trunc(weights.common_zero)),
      sums_in_int16_(microkernel_.saturates && format_.value_bits + format_.high_bits == 4),
      rows_(kernel.add_scratch(tiling.block_rows * row_bytes(), DType::int8)),
      totals_(kernel.add_scratch(tile_.mr * tile_.nr(), DType::float32)) {
  if (sums_in_int16_) microkernel_.multiply_add = add_byte_pairs_in_int16;
  if (microkernel_.saturates && format_.value_bits == 8)
    microkernel_.multiply_add = add_signed_bytes_pmaddubsw;
}

void Int8Rows::pack(const Value &first_row, const Value &count,
                    const std::function<Pointer(const Value &)> &source) const {
  code_.loop(0, count, 1, [&](const Value &row) {
    Pointer floats = source(row), target = rows_ + (first_row + row) * row_bytes();
    code_.loop(0, blocks_, 1, [&](const Value &number) {
      round_block(floats + number * block_, target + number * block_bytes());
    });
  });
}

void Int8Rows::round_block(const Pointer &source, const Pointer &target) const {
  auto lanes = static_cast<int>(std::min<int64_t>(tile_.lanes, block_));
  Values floats = load_vectors(source, block_ / lanes, lanes);
  // As integers, the magnitudes keep their order, and a NaN is the largest.
  Value bits;
  for (const Value &x : floats) {
    Value magnitude = bit_cast(x, DType::int32) & INT32_MAX;
    bits = bits ? max(bits, magnitude) : magnitude;
  }
  Value largest =
      bit_cast(fold_lanes(bits, [](Value a, Value b) { return max(a, b); }), DType::float32);
  Value unit = largest / max_value, divisor = select(0 < unit, unit, 1);
  // The second term turns an infinity into a NaN, since its value cannot be stored.
  scale_of(target).store(unit + largest * 0);
  Value sum;
  for (int64_t i = 0; i < std::ssize(floats); ++i) {
    Value rounded = nearest_integer(min(max(floats[i] / divisor, -max_value), max_value));
    (target + i * lanes).store(rounded);
    sum = sum ? sum + rounded : rounded;
  }
  int64_t zero = folds_zero_ ? static_cast<int64_t>(weights_.common_zero) : 1;
  if (zero != 0) correction_of(target).store(fold_lanes(sum, std::plus()) * -zero);
}

Int8Rows::WeightPart Int8Rows::part_for(const Pointer &panel, const Value &number) const {
  auto [block, part] = split_index(number, format_.block_k / block_);
  Pointer header = panel + block * format_.block_bytes();
  int64_t plane_bytes = block_ * format_.nr / 8;
  return {header, header + (part * (plane_bytes * format_.high_bits) + format_.parameter_bytes()),
          header + (part * (plane_bytes * format_.value_bits) + format_.header_bytes())};
}

/// Loads `vectors` vectors of the weights for four k indices, as bytes. `quad` counts within
/// `part`.
Values Int8Rows::unpacked(const WeightPart &part, int64_t quad, int vectors) const {
  constexpr uint32_t ones = 0x01010101;
  auto words = [&](const Pointer &first, int64_t bit) {
    return load_vectors(first.as(DType::uint32) + bit / 8 * format_.nr, vectors, tile_.lanes);
  };
  int64_t low_bit = quad * format_.value_bits, high_bit = quad * format_.high_bits;
  Values columns = words(part.values, low_bit);
  if (format_.value_bits == 8) return columns;
  for (Value &column : columns) column = (column >> low_bit % 8) & (0x0f * ones);
  if (format_.high_bits == 0) return columns;
  uint32_t mask = ((1U << format_.high_bits) - 1) * ones << 4;
  int64_t shift = 4 - high_bit % 8;
  for (size_t i = 0; const Value &high : words(part.high_bits, high_bit)) {
    columns[i] = columns[i] | ((shift < 0 ? high >> -shift : high << shift) & mask);
    ++i;
  }
  return columns;
}

/// The tile's int32 sums over one block of the data.
Values Int8Rows::block_sums(const Slice &slice, const std::vector<Pointer> &rows,
                            const WeightPart &part) const {
  Value zero = code_.number(0, DType::int32, tile_.lanes);
  auto start = [&](const Pointer &row) {
    bool corrects = folds_zero_ && weights_.common_zero != 0;
    return corrects ? splat(correction_of(row).load(), tile_.lanes) : zero;
  };
  Values sums;
  for (const Pointer &row : rows)
    sums.insert(sums.end(), slice.vectors, sums_in_int16_ ? zero : start(row));
  for (int64_t k = 0; k < block_; k += microkernel_.kr) {
    Value offset = code_.size(k);
    add_outer_product(microkernel_, sums, rows, offset,
                      unpacked(part, k / microkernel_.kr, slice.vectors));
  }
  if (!sums_in_int16_) return sums;
  Value ones = code_.number(0x00010001, DType::int32, tile_.lanes);
  for (size_t i = 0; i < sums.size(); ++i)
    sums[i] = add_pairs_pmaddwd(start(rows[i / slice.vectors]), sums[i], ones);
  return sums;
}

/// Prefetches the part of the upcoming weights that falls to the data's block `number`.
void Int8Rows::prefetch_share(const Prefetch &prefetch, const Value &number) const {
  if (!prefetch.bytes_per_k) return;
  Pointer first = prefetch.after(number * block_).start;
  code_.loop(0, prefetch.bytes_per_k * block_, cache_line_bytes,
             [&](const Value &offset) { (first + offset).prefetch(); });
}

Values Int8Rows::multiply(const Slice &slice, TileOperands operands) const {
  Pointer first_row = opaque(rows_ + slice.first_row * row_bytes());
  Values zeros(int64_t{slice.mr} * slice.vectors, code_.number(0, DType::float32, tile_.lanes));
  // The totals are touched once for each block, so a tall tile keeps them in memory.
  bool in_memory = 2 * std::ssize(zeros) + working_registers > code_.target.vector_registers;
  Pointer saved = opaque(totals_);
  if (in_memory) store_rows(saved, zeros, 1, tile_.lanes);
  auto add_block = [&](const Value &number, Values totals) {
    WeightPart part = part_for(operands.weights, number);
    std::vector<Pointer> rows{first_row + number * block_bytes()};
    while (std::ssize(rows) < slice.mr) rows.push_back(rows.back() + row_bytes());
    prefetch_share(operands.prefetch, number);
    Values sums = block_sums(slice, rows, part);
    Values scales, points;
    for (int64_t i = 0; i < slice.vectors; ++i) {
      scales.push_back(weights_.scales_at(part.header, code_.size(i * tile_.lanes)));
      if (!folds_zero_)
        points.push_back(weights_.zeros_at(part.header, code_.size(i * tile_.lanes)));
    }
    for (int64_t i = 0; const Pointer &row : rows) {
      Value scale = scale_of(row).load();
      Value correction = folds_zero_ ? Value() : correction_of(row).load();
      for (int column = 0; column < slice.vectors; ++column, ++i) {
        Value sum = convert(sums[i], DType::float32);
        if (correction) sum = fma(points[column], correction, sum);
        Pointer place = saved + i * tile_.lanes;
        Value total =
            fma(sum, scales[column] * scale, in_memory ? place.load(tile_.lanes) : totals[i]);
        if (in_memory)
          place.store(total);
        else
          totals[i] = total;
      }
    }
    return totals;
  };
  Values totals = code_.loop(0, blocks_, 1, in_memory ? Values() : zeros, add_block);
  return in_memory ? load_vectors(saved, std::ssize(zeros), tile_.lanes) : totals;
}

} // namespace

bool suits_int8_gemm(const ops::DequantizeLoad &weights) {
  int bits = dtype_bits(weights.x.dtype());
  return weights.scale && !weights.table && is_integer(weights.x.dtype()) &&
         (bits == 4 || bits == 8);
}

CompressedFormat int8_gemm_format(const ops::DequantizeLoad &weights, int64_t k, int64_t nr,
                                  const Microkernel &microkernel) {
  bool is_signed = microkernel.saturates || microkernel.needs.has(Feature::dotprod);
  return CompressedFormat::for_dot_products(weights, k, nr, is_signed ? DType::int8 : DType::uint8);
}

KSlices int8_gemm_slices(const Dim &k) { return {1, k.value() / 4, k.value()}; }

std::unique_ptr<PackedWeights>
pack_int8_gemm_weights(Kernel &kernel, const Contraction &contraction, const Tiling &tiling) {
  ops::DequantizeLoad op = dequantization_of(kernel.region.fusion_root(), 1).value();
  CompressedFormat format = int8_gemm_format(op, contraction.weights.k().value(), tiling.tile.nr(),
                                             *contraction.microkernel);
  return std::make_unique<CompressedPanels>(kernel, contraction, tiling, op, format);
}

std::unique_ptr<PackedData> pack_int8_gemm_data(Kernel &kernel, const Contraction &contraction,
                                                const Tiling &tiling,
                                                const PackedWeights &weights) {
  return std::make_unique<Int8Rows>(kernel, contraction, tiling,
                                    static_cast<const CompressedPanels &>(weights));
}

} // namespace sartor::codegen::cpu
