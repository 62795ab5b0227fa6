// What the attention kernels share: addressing, masks and the final division.
//
// A matrix is one head of keys and values. Its rows are the queries of all heads that share it,
// with the heads of one query next to each other.
#pragma once

#include "backend/cpu/expression.h"

namespace sartor::codegen::cpu {

constexpr double minus_infinity = -std::numeric_limits<double>::infinity();
/// Running maxima start here. From -infinity, a hidden key's weight would be NaN.
constexpr double lowest_score = std::numeric_limits<float>::lowest();
/// Models hide keys with a bias of -infinity or of the lowest float. A key whose bias is at most
/// `hiding_bias` has the weight 0 in any row that has a score above `visible_score`.
constexpr double hiding_bias = -1e30, visible_score = -1e29;

struct AttentionSizes {
  AttentionSizes(const Region &region, const Target &target);

  ops::AttentionCore op;
  int lanes;
  int64_t head_size, value_size;
  /// `group` query heads share each of the `key_heads`.
  Dim keys, key_heads, group, matrices, rows;
  /// 1 where the rows are so few that the keys are split instead, and otherwise 0.
  Dim splits_keys;
};

class AttentionProblem : public AttentionSizes {
public:
  explicit AttentionProblem(Kernel &kernel);

  /// The position of a matrix's row in the queries, the mask and the result.
  Position row_at(const Value &matrix, const Value &row) const;
  /// The first element of a matrix's keys or values.
  Pointer start_of(const Access &operand, const Value &matrix) const;
  /// The range of keys that causality, the windows and `key_lengths` leave to a row. It may be
  /// empty.
  std::pair<Value, Value> visible_keys(const Value &matrix, const Value &row) const;
  bool limits_keys() const;

  /// The row's query from `index` on, scaled so that its dot products are ready for `capped`.
  Value scaled_query(const Position &row, const Value &index, const Lanes &where) const;
  Value capped(const Value &dot_product) const;
  /// The mask as a bias, for the keys from `key` on. There must be a mask.
  Value bias(const Position &row, const Value &key, const Value &live) const;
  /// Equal for two matrices that have the same mask.
  Value mask_offset(const Value &matrix) const;
  /// A bias of -infinity hides a key, even if its score is NaN.
  static Value biased(const Value &score, const Value &bias);
  /// The result, from the weighted sum of the values and the sum of the weights.
  Value normalized(const Value &mixed, const Value &total) const;

  Code &code;
  /// The last axis of all operands and of the result.
  int64_t last;
  Access query, key, value;

private:
  Position matrix_at(const Value &matrix) const;
  Value per_batch(const Access &operand, const Value &matrix) const;

  MergedAxes batch_axes_;
  Access mask_, offset_, key_lengths_;
};

/// exp(x) for x <= 0, with tiny results flushed to 0.
Value attention_weight(const Value &x);

void generate_tiled_attention(Kernel &kernel);
/// The two launches for few rows: partial results for each part of the keys, and their merging.
void generate_key_parts(Kernel &kernel);
void generate_merged_parts(Kernel &kernel);

} // namespace sartor::codegen::cpu
