// What the attention kernels share: addressing, masks and the final division.
//
// A matrix is one head of keys and values. Its rows are the queries of all heads that share it,
// with the heads of one query next to each other.
//
// A score is a scaled dot product of a query and a key, and a bias is what the mask adds to it. A
// weight is exp(score - the largest score), and not a model's parameter.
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
  /// The float32 lanes of a vector.
  int lanes;
  /// The elements of one query or key, and of one value.
  int64_t head_size, value_size;
  /// `group` query heads share each of the `key_heads`. There are `matrices` in the whole batch,
  /// each with `keys` keys and `rows` rows.
  Dim keys, key_heads, group, matrices, rows;
  /// 1 where the rows are so few that threads divide the keys instead, and otherwise 0. It may be
  /// symbolic.
  Dim splits_keys;
};

/// Keys or values as they are stored: float32, float16 or int8.
struct KeysOrValues : Access {
  bool is_narrow() const { return base.dtype != DType::float32; }
  bool is_scaled() const { return scales.base.handle != nullptr; }

  /// The factor of each key or value, if it `is_scaled`. Only a narrow operand is.
  Access scales;
};

class AttentionProblem : public AttentionSizes {
public:
  explicit AttentionProblem(Kernel &kernel);

  /// The position of a matrix's row in the queries, the mask and the result.
  Position row_at(const Value &matrix, const Value &row) const;
  /// The first element of a matrix's keys or values.
  Pointer start_of(const Access &operand, const Value &matrix) const;
  /// The scales of a matrix's keys or values from number `first` on, one for each lane.
  Value scales_of(const KeysOrValues &operand, const Value &matrix, const Value &first,
                  const Lanes &where) const;
  /// The range [first, end) of keys that causality, the windows and `key_lengths` leave to a row,
  /// whatever the mask. It may be empty.
  std::pair<Value, Value> visible_keys(const Value &matrix, const Value &row) const;
  /// How many consecutive rows, the heads of one query, see the same keys under the same mask and
  /// can be split together. 1 if that is not known before a run.
  int alike_rows() const;
  /// Whether all rows of a matrix have the same mask, as with padding. There must be a mask.
  bool masks_rows_alike() const;
  /// Whether `visible_keys` can be fewer than all.
  bool limits_keys() const;

  /// The row's query from `index` on, scaled so that its dot products are ready for `capped`.
  Value scaled_query(const Position &row, const Value &index, const Lanes &where) const;
  /// The score before its bias: softcap * tanh(dot_product), or `dot_product` if the op has no
  /// softcap.
  Value capped(const Value &dot_product) const;
  /// One vector of the mask as biases, for the keys from `key` on; a bool gives 0 or -infinity.
  /// `live`, if set, says which lanes to load. There must be a mask.
  Value bias(const Position &row, const Value &key, const Value &live) const;
  /// Equal for two matrices that have the same mask.
  Value mask_offset(const Value &matrix) const;
  /// score + bias, except that a bias of -infinity hides a key even if its score is NaN.
  static Value biased(const Value &score, const Value &bias);
  /// Divides `mixed`, the weighted sum of the values, by `total`, the sum of the weights. Gives 0
  /// for the rows that the op's `zero_rows` names.
  Value normalized(const Value &mixed, const Value &total) const;

  Code &code;
  /// The index of the last axis, which is the same for the query, key, value and result.
  int64_t last;
  Access query;
  KeysOrValues key, value;

private:
  Position matrix_at(const Value &matrix) const;
  Value per_batch(const Access &operand, const Value &matrix) const;

  MergedAxes batch_axes_;
  Access mask_, offset_, key_lengths_;
};

/// exp(x) for x <= 0, with tiny results flushed to 0.
Value attention_weight(const Value &x);

/// Flash attention: each work item takes a block of rows through the keys, with an online softmax.
void generate_tiled_attention(Kernel &kernel);
/// The two launches for few rows: partial results for each part of the keys, and their merging.
void generate_key_parts(Kernel &kernel);
void generate_merged_parts(Kernel &kernel);

} // namespace sartor::codegen::cpu
