// With zero points za and zb, and with B shifted to int8 as it is packed:
//
//   sum (a - za) (b - zb) = sum a b + za (K zb - sum b) - zb sum a
//
// The second term is found when a panel is packed, and starts the accumulators. The third is added
// after the last K slice, as are the products of the last K mod KR elements. The kernels on int16
// need neither term, since both their operands are centred.
#include "backend/cpu/gemm/integer/activation_panels.h"

#include "backend/common/elementwise.h"
#include "backend/cpu/loops/shuffles.h"
#include "passes/fusion/roles.h"
#include "support/integer.h"

namespace sartor::codegen::cpu {
namespace {

constexpr int32_t one_in_each_byte = 0x01010101;
constexpr auto sign_of_each_byte = static_cast<int32_t>(0x80808080);

/// The bits of 8-bit or 16-bit values, in the low bits of int32.
Value zero_extended(const Value &x) {
  return convert(convert(x, dtype_size(x.dtype) == 1 ? DType::uint8 : DType::uint16), DType::int32);
}

/// A panel has a row of initial sums, and then a row for each k index, of which the last may be
/// partly zeros.
class ActivationPanels final : public PackedWeights {
public:
  ActivationPanels(Kernel &kernel, const Contraction &contraction, const Tiling &tiling,
                   const Dim &count)
      : PackedWeights(kernel, contraction, tiling), code_(kernel.code), tiling_(tiling),
        microkernel_(*contraction.microkernel), kr_(microkernel_.kr),
        source_{kernel.read(contraction.weights.tensor).base, contraction.weights.view},
        column_axis_(std::ssize(source_.view.shape) - 1),
        tail_(contraction.weights.k() - contraction.k * kr_), is_one_panel_(count == 1),
        data_zero_(zero_point_of(0)), zero_(zero_point_of(1)) {
    if (widens()) centre_ = zero_ ? std::exchange(zero_, {}) : code_.number(0, DType::int32);
    if (is_shifted()) zero_ = (zero_ ? zero_ : code_.number(0, DType::int32)) - 128;
    if (zero_ && zero_.known() == 0) zero_ = {};
    // Transposing writes whole squares.
    panel_size = (round_up(contraction.k, lanes_) + 2) * nr_;
    panels = kernel.add_scratch(panel_size * count, DType::int32) + nr_;
    has_corrections = true;
  }

  void pack(const Position &matrix, const Value &panel, const Pointer &target) const override {
    Value first = panel * nr_, whole = code_.size(contraction_.k);
    const Shape &strides = source_.view.strides;
    if (strides[column_axis_ - 1] == 1 && strides[column_axis_] != 1)
      pack_by_columns(matrix, first, target);
    else
      pack_by_rows(matrix, first, target);
    code_.when(0 < code_.size(tail_), [&] { pack_tail(matrix, first, target + whole * nr_); });
    if (data_zero_) store_initial_sums(target);
  }

  Values initial_sums(const Value &panel_number, int vectors) const override {
    if (!data_zero_) return PackedWeights::initial_sums(panel_number, vectors);
    return load_vectors(panel_at(panel_number) + -nr_, vectors, lanes_);
  }

  Values add_corrections(Values sums, const Value &panel_number, const Value &k_slice,
                         const std::vector<Pointer> &slice_rows) const override {
    if (!zero_ && tail_ == 0) return sums;
    auto finish = [&] {
      std::vector<Pointer> rows = slice_rows;
      for (Pointer &row : rows) row = row + k_slice * (-tiling_.slice_k * kr_);
      Values finished = add_tail(sums, panel_at(panel_number), rows);
      size_t vectors = sums.size() / rows.size();
      for (size_t row = 0; zero_ && row < rows.size(); ++row) {
        Value term = splat(zero_ * row_sum(rows[row]), lanes_);
        for (size_t i = row * vectors; i < (row + 1) * vectors; ++i)
          finished[i] = finished[i] - term;
      }
      return finished;
    };
    if (tiling_.k_slices == 1) return finish();
    return code_.branch(equal_to(k_slice + 1, code_.size(tiling_.k_slices)), finish,
                        [&] { return sums; });
  }

private:
  bool is_shifted() const { return source_.base.dtype == DType::uint8 && !widens(); }
  /// Whether bytes are packed as int16, which has room to subtract the zero point.
  bool widens() const { return dtype_size(source_.base.dtype) * kr_ < 4; }
  int64_t element_bits() const { return 32 / kr_; }
  Value ones() const { return code_.number(one_in_each_byte, DType::int32, lanes_); }

  /// An int32 scalar, or null if the operand has no zero point.
  Value zero_point_of(int side) const {
    Tensor zero = dequantization_of(kernel_.region.fusion_root(), side).value().zero_point;
    if (!zero) return {};
    if (Value known = scalar_constant(code_, kernel_.region, zero)) return known;
    return load(kernel_.read(zero), {}, {no_axis, 1});
  }

  Pointer panel_at(const Value &number) const {
    return is_one_panel_ ? panels : panels + number * code_.size(panel_size);
  }

  /// Subtracts 128 from each byte of uint8 elements.
  Value as_signed(const Value &words) const {
    return is_shifted() ? (words | sign_of_each_byte) - (words & sign_of_each_byte) : words;
  }

  /// One row's elements for a vector of columns. `is_whole` promises that all columns exist.
  Value load_row(const Position &matrix, const Value &row, const Value &column,
                 bool is_whole) const {
    Value left = code_.size(contraction_.weights.columns()) - column;
    Lanes lanes{column_axis_, lanes_, is_whole ? Value() : code_.first_lanes(max(left, 0), lanes_)};
    Position position = matrix.at(column_axis_ - 1, row).at(column_axis_, column);
    return element_of(splat(load(source_, position, lanes), lanes_));
  }

  Value element_of(const Value &stored) const {
    return widens() ? (convert(stored, DType::int32) - centre_) & UINT16_MAX
                    : zero_extended(stored);
  }

  /// The lanes of one column, from k index `k` on.
  Value load_column(const Pointer &column, const Value &k, const Value &mask) const {
    if (!widens()) return as_signed((column.as(DType::int32) + k).load(lanes_, mask));
    Value pairs = zero_extended((column.as(DType::uint16) + k).load(lanes_, mask));
    auto byte_at = [&](int bit) {
      return column.dtype == DType::uint8 ? (pairs >> bit) & 255 : (pairs << (24 - bit)) >> 24;
    };
    Value low = element_of(byte_at(0));
    return low | ((byte_at(8) - centre_) << 16);
  }

  void pack_by_rows(const Position &matrix, const Value &first, const Pointer &target) const {
    auto copy = [&](const Value &k, const Value &column, bool is_whole) {
      Value words = load_row(matrix, k * kr_, first + column, is_whole);
      for (int i = 1; i < kr_; ++i) {
        Value next = load_row(matrix, k * kr_ + i, first + column, is_whole);
        words = words | (next << i * element_bits());
      }
      (target + (k * nr_ + column)).store(as_signed(words));
    };
    const Dim &columns = contraction_.weights.columns();
    Value count = columns % nr_ == 0 ? code_.size(nr_) : min(code_.size(columns) - first, nr_);
    Value whole = count - split_index(count, lanes_).second;
    code_.loop(0, code_.size(contraction_.k), 1, [&](const Value &k) {
      code_.loop(0, whole, lanes_, [&](const Value &column) { copy(k, column, true); });
      if (columns % lanes_ != 0) code_.when(whole < count, [&] { copy(k, whole, false); });
    });
  }

  /// For elements that are contiguous along K, whose lanes need only be transposed. Columns past
  /// the end repeat the last.
  void pack_by_columns(const Position &matrix, const Value &first, const Pointer &target) const {
    Value columns = code_.size(contraction_.weights.columns());
    code_.loop(0, min(columns - first, nr_), lanes_, [&](const Value &column) {
      for_each_vector(whole_k(), lanes_, [&](const Value &k, const Lanes &lanes) {
        Values square;
        for (int i = 0; i < lanes_; ++i) {
          Position start = matrix.at(column_axis_, min(first + column + i, columns - 1));
          square.push_back(
              load_column(source_.base + start.offset_in(code_, source_.view), k, lanes.mask));
        }
        store_rows(target + (k * nr_ + column), transposed(square), 1, nr_);
      });
    });
  }

  void pack_tail(const Position &matrix, const Value &first, const Pointer &target) const {
    Value columns = code_.size(contraction_.weights.columns());
    code_.loop(0, min(columns - first, nr_), lanes_, [&](const Value &column) {
      auto add_element = [&](const Value &i, const Values &words) {
        Value x = load_row(matrix, code_.size(contraction_.k * kr_) + i, first + column, false);
        if (is_shifted()) x = (x + 128) & 255;
        return Values{words[0] | (x << convert(i * element_bits(), DType::int32))};
      };
      Values zeros{code_.number(0, DType::int32, lanes_)};
      (target + column).store(code_.loop(0, code_.size(tail_), 1, zeros, add_element)[0]);
    });
  }

  void store_initial_sums(const Pointer &panel) const {
    Values zeros(nr_ / lanes_, code_.number(0, DType::int32, lanes_));
    const Dim &k_count = contraction_.weights.k();
    Values totals = code_.loop(
        0, code_.size(ceil_divide(k_count, kr_)), 1, zeros, [&](const Value &k, Values carried) {
          Values words = load_vectors(panel + k * nr_, std::ssize(carried), lanes_);
          for (size_t i = 0; i < words.size(); ++i)
            carried[i] = microkernel_.multiply_add(carried[i], ones(), words[i]);
          return carried;
        });
    Value offset = zero_ ? zero_ * convert(code_.size(k_count), DType::int32) : zeros[0];
    for (Value &total : totals) total = data_zero_ * (offset - total);
    store_rows(panel + -nr_, totals, static_cast<int>(totals.size()), nr_);
  }

  /// Multiplies the last K mod KR elements one at a time, since a whole lane would be read from
  /// past the end of the row.
  Values add_tail(const Values &sums, const Pointer &panel,
                  const std::vector<Pointer> &rows) const {
    if (tail_ == 0) return sums;
    Value whole = code_.size(contraction_.k);
    return code_.loop(0, code_.size(tail_), 1, sums, [&](const Value &i, Values carried) {
      Values columns =
          load_vectors(panel + whole * nr_, std::ssize(sums) / std::ssize(rows), lanes_);
      Value shift = convert(i * element_bits(), DType::int32);
      auto sum = carried.begin();
      for (const Pointer &row : rows) {
        Value element = splat(zero_extended((row + (whole * kr_ + i)).load()) << shift, lanes_);
        for (const Value &column : columns) {
          *sum = microkernel_.multiply_add(*sum, element, column);
          ++sum;
        }
      }
      return carried;
    });
  }

  Value row_sum(const Pointer &row) const {
    Values totals =
        for_each_vector(whole_k(), lanes_, {code_.number(0, DType::int32, lanes_)},
                        [&](const Value &k, const Lanes &lanes, const Values &carried) {
                          Value words = (row.as(DType::int32) + k).load(lanes_, lanes.mask);
                          return Values{microkernel_.multiply_add(carried[0], words, ones())};
                        });
    return code_.loop(code_.size(contraction_.k * kr_), code_.size(contraction_.weights.k()), 1,
                      {fold_lanes(totals[0], std::plus())},
                      [&](const Value &k, const Values &total) {
                        return Values{total[0] + convert((row + k).load(), DType::int32)};
                      })[0];
  }

  Span whole_k() const { return Span::whole(code_, {contraction_.k, 0}); }

  Code &code_;
  const Tiling &tiling_;
  const Microkernel &microkernel_;
  int kr_;
  Access source_;
  int64_t column_axis_;
  /// K mod KR.
  Dim tail_;
  bool is_one_panel_;
  /// The zero points of the left operand, and of the right as it is packed. Null if they are 0.
  Value data_zero_, zero_;
  /// The zero point that is subtracted while widening.
  Value centre_;
};

} // namespace

DType integer_activation_type(const Target &target) {
  // Products that saturate can be avoided only when the weights are known.
  if (const Microkernel *bytes = byte_microkernel(target))
    return bytes->saturates ? DType::int16 : target.bytes();
  return DType::float32;
}

bool packs_integer_activations(const Node &contraction) {
  if (!as_matmul(contraction) || !is_integer(contraction.result().dtype())) return false;
  std::optional<ops::DequantizeLoad> right = dequantization_of(contraction, 1);
  return right && right->sum_bits == 0;
}

std::unique_ptr<PackedWeights> reserve_activation_panels(Kernel &kernel,
                                                         const Contraction &contraction,
                                                         const Tiling &tiling, const Dim &count) {
  return std::make_unique<ActivationPanels>(kernel, contraction, tiling, count);
}

} // namespace sartor::codegen::cpu
