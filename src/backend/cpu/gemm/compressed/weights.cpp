#include "backend/cpu/gemm/compressed/weights.h"

#include "backend/cpu/gemm/compressed/panels.h"
#include "graph/rules.h"
#include "support/integer.h"
#include "support/platform/memory.h"

namespace sartor::codegen::cpu {
namespace {

constexpr DType real = DType::float32;
// The independent accumulators for each vector of columns in GEMV. A nibble is masked in place
// within its 16-bit half word, not shifted down, so set i accumulates 16^i times its true sum.
constexpr int accumulator_sets = 4;
constexpr int64_t prefetch_distance = 4096;

/// The position of k index `k` among the nibbles of its 32-bit word.
int nibble_of(int k) { return k % 4 * 2 + k / 4; }

class CompressedWeights final : public CompressedPanels {
public:
  CompressedWeights(Kernel &kernel, const Contraction &contraction, const Tiling &tiling,
                    const NestedLoad &load);

  /// Dequantises `panel` to floats of shape [K, NR].
  Pointer expand(const Pointer &panel, const Value &first_column) const override;
  Values gemv(const Pointer &panel, const Value &first_column, const Pointer &row) const;

private:
  /// The dequantisation parameters for one vector of a block's columns.
  struct Vector : Factors {
    Pointer table;
  };
  /// Accumulates one group of eight k indices, of which `k` is the first, into `sums`.
  using GroupBody = std::function<Values(const Pointer &group, const Value &k, Values sums)>;

  Vector vector_of(const Block &block, const Value &first_column, const Value &place) const;
  int64_t group_bytes() const { return format.nr * format.value_bits; }
  Value load_words(const Pointer &group, const Value &place) const;
  Value value_at(const Pointer &group, const Value &place, int k) const;
  Value table_entry(const Pointer &table, const Value &quantized) const;
  Value dequantized(const Vector &vector, const Value &quantized) const;

  Values for_each_group(const Block &block, const Value &number, const Values &initial,
                        const GroupBody &body) const;
  Values multiply_dequantized(const Block &block, const Value &number, const Value &first_column,
                              const Pointer &row, const Values &sums) const;
  Values multiply_quantized(const Block &block, const Value &number, const Pointer &row) const;
  void sum_blocks(const Pointer &row, const Pointer &block_sums) const;

  Code &code_;
  int vectors_;
  Pointer table_, expanded_;
};

CompressedWeights::CompressedWeights(Kernel &kernel, const Contraction &contraction,
                                     const Tiling &tiling, const NestedLoad &load)
    : CompressedPanels(
          kernel, contraction, tiling, load,
          CompressedFormat::of(load, contraction.weights.k().value(), tiling.tile.nr())),
      code_(kernel.code), vectors_(tiling.tile.vectors) {
  if (op.table) table_ = kernel.read(op.table).base;
  expanded_ = kernel.add_scratch(format.k * format.nr, real);
  expands = true;
}

CompressedWeights::Vector CompressedWeights::vector_of(const Block &block,
                                                       const Value &first_column,
                                                       const Value &place) const {
  Vector vector{factors_at(block, place), {}};
  if (op.table) {
    Value row = min(split_index(first_column + place, table_columns).first,
                    code_.size(op.table.dim(0) - 1));
    vector.table = table_ + row * op.table.dim(1).value();
  }
  return vector;
}

Value CompressedWeights::load_words(const Pointer &group, const Value &place) const {
  return (group.as(DType::uint32) + place).load(lanes_);
}

/// Loads one vector of quantised values as int32, or of 16-bit floats as float32.
Value CompressedWeights::value_at(const Pointer &group, const Value &place, int k) const {
  if (format.value_bits == 4)
    return convert((load_words(group, place) >> 4 * nibble_of(k)) & 15, DType::int32);
  if (format.value_bits == 2)
    return (convert((group.as(DType::uint16) + place).load(lanes_), DType::int32) >>
            (k % 2 * 8 + k / 2 * 2)) &
           3;
  Value quantized = (group.as(op.x.dtype()) + (place + k * format.nr)).load(lanes_);
  return convert(quantized, is_float(quantized.dtype) ? real : DType::int32);
}

Value CompressedWeights::table_entry(const Pointer &table, const Value &quantized) const {
  if (format.value_bits > 4 || kernel_.target.is_arm())
    return convert(table.gather(quantized, {}), real);
  auto entries = [&](int first) { return convert((table + first).load(lanes_), real); };
  if (lanes_ == 16) return permuted(entries(0), quantized);
  Value low = permuted(entries(0), quantized & 7);
  Value high = permuted(entries(lanes_), quantized & 7);
  return select(quantized < lanes_, low, high);
}

Value CompressedWeights::dequantized(const Vector &vector, const Value &quantized) const {
  Value weight = op.table ? table_entry(vector.table, quantized) : convert(quantized, real);
  if (vector.zero) weight = weight - vector.zero;
  if (vector.scale) weight = weight * vector.scale;
  if (vector.minimum) weight = weight - vector.minimum;
  return op.as_float16 ? from_float16(to_float16(weight)) : weight;
}

Pointer CompressedWeights::expand(const Pointer &panel, const Value &first_column) const {
  code_.loop(0, format.k / format.block_k, 1, [&](const Value &number) {
    Block block = block_at(panel, number);
    for_each_group(block, number, {},
                   [&](const Pointer &group, const Value &first, const Values &) {
                     code_.loop(0, format.nr, lanes_, [&](const Value &place) {
                       Vector vector = vector_of(block, first_column, place);
                       Values rows;
                       for (int k = 0; k < compressed_rows; ++k)
                         rows.push_back(dequantized(vector, value_at(group, place, k)));
                       store_rows(expanded_ + (first * format.nr + place), rows, 1, format.nr);
                     });
                     return Values();
                   });
  });
  return expanded_;
}

Values CompressedWeights::for_each_group(const Block &block, const Value &number,
                                         const Values &initial, const GroupBody &body) const {
  int64_t groups = format.block_k / compressed_rows;
  Pointer values = block.start + (block.index * (groups * group_bytes()) + format.header_bytes());
  return code_.loop(0, groups, 1, initial, [&](const Value &index, const Values &sums) {
    Pointer group = values + index * group_bytes();
    for (int64_t line = 0; line < group_bytes(); line += cache_line_bytes)
      (group + (prefetch_distance + line)).prefetch();
    return body(group, number * format.block_k + index * compressed_rows, sums);
  });
}

/// Dequantises each weight before multiplying. `sums` holds one accumulator set after another.
Values CompressedWeights::multiply_dequantized(const Block &block, const Value &number,
                                               const Value &first_column, const Pointer &row,
                                               const Values &sums) const {
  std::vector<Vector> vectors;
  vectors.reserve(vectors_);
  for (int64_t i = 0; i < vectors_; ++i)
    vectors.push_back(vector_of(block, first_column, code_.size(i * lanes_)));
  return for_each_group(
      block, number, sums, [&](const Pointer &group, const Value &first, Values carried) {
        for (int k = 0; k < compressed_rows; ++k) {
          Value x = (row + first + k).load();
          for (int64_t i = 0; i < vectors_; ++i) {
            Value &sum = carried[k % (std::ssize(carried) / vectors_) * vectors_ + i];
            sum = fma(x, dequantized(vectors[i], value_at(group, code_.size(i * lanes_), k)), sum);
          }
        }
        return carried;
      });
}

/// The block's sums of the row times the raw quantised values, before zero points and scales.
Values CompressedWeights::multiply_quantized(const Block &block, const Value &number,
                                             const Pointer &row) const {
  bool has_nibbles = format.value_bits == 4;
  Values sums(int64_t{accumulator_sets} * vectors_, code_.number(0, real, lanes_));
  sums = for_each_group(
      block, number, sums, [&](const Pointer &group, const Value &first, Values carried) {
        Values words;
        for (int64_t i = 0; has_nibbles && i < vectors_; ++i)
          words.push_back(load_words(group, code_.size(i * lanes_)));
        for (int nibble = 0; nibble < compressed_rows; ++nibble) {
          int k = nibble / 2 + nibble % 2 * 4, set = nibble % accumulator_sets;
          Value x = (row + first + k).load();
          for (int64_t i = 0; i < vectors_; ++i) {
            if (has_nibbles && nibble == accumulator_sets) words[i] = words[i] >> 16;
            Value quantized = has_nibbles ? convert(words[i] & (15 << 4 * set), DType::int32)
                                          : value_at(group, code_.size(i * lanes_), k);
            Value &sum = carried[int64_t{set} * vectors_ + i];
            sum = fma(x, convert(quantized, real), sum);
          }
          scheduling_barrier(carried);
        }
        return carried;
      });
  for (int64_t i = std::ssize(sums) - vectors_; i-- > 0;)
    sums[i] =
        has_nibbles ? fma(sums[i + vectors_], 1.0 / 16, sums[i]) : sums[i] + sums[i + vectors_];
  return sublist(sums, 0, vectors_);
}

/// Stores the sum of each block of the row.
void CompressedWeights::sum_blocks(const Pointer &row, const Pointer &block_sums) const {
  constexpr int lanes = compressed_rows;
  code_.loop(0, format.k / format.block_k, 1, [&](const Value &number) {
    Value first = number * format.block_k;
    Values totals = code_.loop(first, first + format.block_k, lanes, {code_.number(0, real, lanes)},
                               [&](const Value &k, const Values &total) {
                                 return Values{total[0] + (row + k).load(lanes)};
                               });
    (block_sums + number).store(fold_lanes(totals[0], std::plus()));
  });
}

Values CompressedWeights::gemv(const Pointer &panel, const Value &first_column,
                               const Pointer &row) const {
  int64_t blocks = format.k / format.block_k;
  if (!op.scale || op.table || op.as_float16) {
    Values sums((op.scale || op.table ? 2 : int64_t{accumulator_sets}) * vectors_,
                code_.number(0, real, lanes_));
    sums = code_.loop(0, blocks, 1, sums, [&](const Value &number, const Values &carried) {
      return multiply_dequantized(block_at(panel, number), number, first_column, row, carried);
    });
    for (int64_t i = std::ssize(sums) - vectors_; i-- > 0;) sums[i] = sums[i] + sums[i + vectors_];
    return sublist(sums, 0, vectors_);
  }
  int64_t header_share = format.header_bytes() / format.sub_blocks;
  // Zero points and scales are applied once per block, to the block's sums.
  Pointer block_sums = kernel_.add_scratch(blocks, real);
  if (common_zero != 0 || op.zero_point || op.minimum)
    kernel_.once([&] { sum_blocks(row, block_sums); });
  return code_.loop(0, blocks, 1, Values(vectors_, code_.number(0, real, lanes_)),
                    [&](const Value &number, Values totals) {
                      Block block = block_at(panel, number);
                      if (format.header_bytes() * 4 > group_bytes())
                        (block.start + (block.index * header_share + prefetch_distance)).prefetch();
                      Values sums = multiply_quantized(block, number, row);
                      for (int64_t i = 0; i < vectors_; ++i) {
                        Vector vector = vector_of(block, first_column, code_.size(i * lanes_));
                        if (vector.zero)
                          sums[i] =
                              fma(negated((block_sums + number).load()), vector.zero, sums[i]);
                        totals[i] = fma(sums[i], vector.scale, totals[i]);
                        if (vector.minimum)
                          totals[i] =
                              fma(negated((block_sums + number).load()), vector.minimum, totals[i]);
                      }
                      return totals;
                    });
}

} // namespace

bool has_compressed_floats(const Node &contraction) {
  return is_float(contraction.result().dtype()) && dequantization_of(contraction, 1);
}

std::unique_ptr<PackedWeights>
pack_compressed_weights(Kernel &kernel, const Contraction &contraction, const Tiling &tiling) {
  return std::make_unique<CompressedWeights>(
      kernel, contraction, tiling, dequantization_of(kernel.region.fusion_root(), 1).value());
}

Values compressed_gemv(const PackedWeights &weights, const Pointer &panel,
                       const Value &first_column, const Pointer &row) {
  return static_cast<const CompressedWeights &>(weights).gemv(panel, first_column, row);
}

} // namespace sartor::codegen::cpu
