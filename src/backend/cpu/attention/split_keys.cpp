// Attention for a few rows, as in a decode step (flash decoding). The keys are split into parts of
// a fixed length, so that the result does not depend on the number of threads. A work item reads
// one part of one matrix for all its rows, and a second launch merges the parts.
#include "backend/cpu/attention/problem.h"

#include "backend/cpu/gemm/register_tile.h"
#include "backend/cpu/gemm/small_m.h"
#include "support/integer.h"

namespace sartor::codegen::cpu {
namespace {

constexpr int64_t part_keys = 256;
constexpr int64_t cycles_per_key_vector = 8;

class SplitKeys : public AttentionProblem {
public:
  explicit SplitKeys(Kernel &kernel)
      : AttentionProblem(kernel), kernel_(kernel), together_(alike_rows()),
        parts_(ceil_divide(keys, part_keys)), entry_size_(value_size + lanes),
        entries_(kernel.add_workspace(matrices * parts_ * rows * splits_keys * entry_size_,
                                      DType::float32)) {}

  void generate_parts() {
    Pointer scaled = kernel_.add_scratch(together_ * head_size, DType::float32);
    Pointer scores = kernel_.add_scratch(together_ * part_keys, DType::float32);
    Dim cycles = matrices * keys * ((head_size + value_size) / lanes * cycles_per_key_vector);
    kernel_.for_each_tile(matrices * parts_ * splits_keys, cycles, [&](const Value &item) {
      auto [matrix, part] = split_index(item, parts_);
      code.loop(0, code.size(rows), together_, [&](const Value &row) {
        Position position = row_at(matrix, row);
        auto [first_visible, end_visible] = visible_keys(matrix, row);
        Value first = max(first_visible, part * part_keys);
        Value end = max(min(end_visible, (part + 1) * part_keys), first);
        if (op.mask)
          end = select(can_skip(position, first, end, first_visible, end_visible), first, end);
        code.loop(0, together_, 1, [&](const Value &i) {
          Position own = row_at(matrix, row + i);
          code.loop(0, head_size, lanes, [&](const Value &index) {
            (scaled + (i * head_size + index)).store(scaled_query(own, index, {last, lanes}));
          });
        });
        Value count = end - first;
        Pointer entries = entry_at(matrix, part, row);
        score_keys(matrix, position, scaled, first, count, scores);
        code.loop(0, together_, 1, [&](const Value &i) {
          weigh_keys(matrix, first, count, scores + i * part_keys, entries + i * entry_size_);
        });
        mix_values(matrix, first, count, scores, entries);
      });
    });
  }

  void generate_merging() {
    Epilogue epilogue(kernel_);
    Dim count = matrices * rows * splits_keys;
    Dim cycles = count * (parts_ * cycles_per_key_vector + epilogue.cost()) * (value_size / lanes);
    kernel_.for_each_tile(count, cycles, [&](const Value &item) {
      auto [matrix, row] = split_index(item, rows);
      auto over_parts = [&](const Values &initial, const auto &add) {
        return code.loop(0, code.size(parts_), 1, initial,
                         [&](const Value &part, const Values &sums) {
                           return add(entry_at(matrix, part, row), sums);
                         });
      };
      Value largest = over_parts({code.number(lowest_score, DType::float32)},
                                 [&](const Pointer &entry, const Values &sums) {
                                   return Values{max((entry + value_size).load(), sums[0])};
                                 })[0];
      code.loop(0, value_size, lanes, [&](const Value &column) {
        Values sums = over_parts(Values(2, zeros()), [&](const Pointer &entry, const Values &sum) {
          Value weight = attention_weight(splat((entry + value_size).load() - largest, lanes));
          return Values{fma((entry + column).load(lanes), weight, sum[0]),
                        fma((entry + (value_size + 1)).load(), weight, sum[1])};
        });
        epilogue.emit(row_at(matrix, row).at(last, column), {last, lanes},
                      normalized(sums[0], sums[1]));
      });
    });
  }

private:
  Value zeros() const { return code.number(0, DType::float32, lanes); }

  /// An entry holds the weighted sum of the values, the largest score and the sum of the weights.
  Pointer entry_at(const Value &matrix, const Value &part, const Value &row) const {
    return entries_ + ((matrix * code.size(parts_) + part) * code.size(rows) + row) * entry_size_;
  }

  /// Whether any of these keys has a bias that is above `limit`, or NaN.
  Value has_bias_above(double limit, const Position &row, const Value &first,
                       const Value &end) const {
    Value none = code.number(false, DType::boolean, lanes);
    return any_lane(
        code.loop(first, end, lanes, {none}, [&](const Value &key, const Values &found) {
          Value live = code.first_lanes(min(end - key, lanes), lanes);
          return Values{found[0] | (live & equal_to(bias(row, key, live) <= limit, false))};
        })[0]);
  }

  Value can_skip(const Position &row, const Value &first, const Value &end,
                 const Value &first_visible, const Value &end_visible) const {
    return code.branch(
        has_bias_above(hiding_bias, row, first, end),
        [&] { return Values{code.number(false, DType::boolean)}; },
        [&] { return Values{has_bias_above(visible_score, row, first_visible, end_visible)}; })[0];
  }

  /// Fills a row of `scores` for each of the `together_` rows, up to a whole vector, with -infinity
  /// past `count`.
  void score_keys(const Value &matrix, const Position &row, const Pointer &scaled,
                  const Value &first, const Value &count, const Pointer &scores) const {
    auto store_scores = [&](const Value &index, const Value &live, const Values &sums) {
      Value scales, biases;
      if (key.is_scaled()) scales = scales_of(key, matrix, first + index, {last - 1, lanes, live});
      if (op.mask) biases = bias(row, first + index, live);
      for (int i = 0; i < together_; ++i) {
        Value score = capped(scales ? sums[i] * scales : sums[i]);
        if (biases) score = biased(score, biases);
        (scores + (index + i * part_keys))
            .store(live ? select(live, score, minus_infinity) : score);
      }
    };
    const Dim &stride = key.view.strides[last - 1];
    gemv_by_columns({scaled, 1, start_of(key, matrix) + first * code.size(stride), 1, stride,
                     code.size(head_size), count, store_scores, together_, head_size});
  }

  /// Turns one row's scores into the factors of the stored values, and ends its entry.
  void weigh_keys(const Value &matrix, const Value &first, const Value &count,
                  const Pointer &scores, const Pointer &entry) const {
    Value lowest = code.number(lowest_score, DType::float32, lanes);
    Values maxima = code.loop(0, count, lanes, {lowest}, [&](const Value &key, const Values &sum) {
      return Values{max((scores + key).load(lanes), sum[0])};
    });
    Value largest = fold_lanes(maxima[0], [](Value a, Value b) { return max(a, b); });
    Values totals = code.loop(0, count, lanes, {zeros()}, [&](const Value &key, const Values &sum) {
      Value weight = attention_weight((scores + key).load(lanes) - largest);
      Value factor = weight;
      if (value.is_scaled()) {
        Lanes where{last - 1, lanes, code.first_lanes(min(count - key, lanes), lanes)};
        factor = weight * scales_of(value, matrix, first + key, where);
      }
      (scores + key).store(factor);
      return Values{sum[0] + weight};
    });
    (entry + value_size).store(largest);
    (entry + (value_size + 1)).store(fold_lanes(totals[0], std::plus()));
  }

  void mix_values(const Value &matrix, const Value &first, const Value &count,
                  const Pointer &factors, const Pointer &entries) const {
    auto store_sums = [&](const Value &column, const Value & /*live*/, const Values &sums) {
      store_rows(entries + column, sums, 1, entry_size_);
    };
    const Dim &stride = value.view.strides[last - 1];
    gemv_by_rows({factors, 1, start_of(value, matrix) + first * code.size(stride), stride, 1, count,
                  code.size(value_size), store_sums, together_, part_keys});
  }

  Kernel &kernel_;
  /// The rows that share each load of a key or a value.
  int together_;
  Dim parts_;
  int64_t entry_size_;
  Pointer entries_;
};

} // namespace

void generate_key_parts(Kernel &kernel) { SplitKeys(kernel).generate_parts(); }
void generate_merged_parts(Kernel &kernel) { SplitKeys(kernel).generate_merging(); }

} // namespace sartor::codegen::cpu
