// Float weights that stay compressed: 16-bit floats, 8 or 4-bit integers with scales, or the
// entries of a table. A panel is expanded into scratch, or for a lone row, in registers.
#pragma once

#include "backend/cpu/gemm/contraction.h"
#include "backend/cpu/gemm/register_tile.h"

namespace sartor::codegen::cpu {

bool has_compressed_floats(const Tensor &weights);

/// A panel is a list of blocks. Each has a row of scales, one of zero points, and its codes, in
/// groups of eight steps. In a group of nibbles each lane has a word, whose bytes hold steps 0 to 3
/// in their low halves and 4 to 7 in their high ones, unsigned.
struct CompressedFormat {
  int64_t width, depth, block_steps, code_bits;
  /// Of each; 0 where there are none.
  int64_t scale_bytes, zero_bytes;

  int64_t group_bytes() const { return width * code_bits; }
  int64_t header_bytes() const { return width * (scale_bytes + zero_bytes); }
  int64_t block_bytes() const;
  int64_t panel_bytes() const { return depth / block_steps * block_bytes(); }
};

class CompressedWeights {
public:
  CompressedWeights(Kernel &kernel, const Contraction &contraction, const TileShape &tile);

  /// Adds the constant, of bytes.
  Pointer add_panels();
  const CompressedFormat &format() const { return format_; }

  /// Writes the panel as floats, [depth, width].
  void expand(const Pointer &panel, const Value &first_column, const Pointer &target) const;
  /// The products of the panel with a row, which must be the same throughout a launch.
  Values multiply_row(const Pointer &panel, const Value &first_column, const Pointer &row);

private:
  /// One vector of a block's columns.
  struct Vector {
    Value scale, zero;
    Pointer table;
  };
  /// Adds a group's products to some sums, given its first step.
  using GroupBody = std::function<Values(const Pointer &group, const Value &step, Values sums)>;

  Vector vector_of(const Pointer &block, const Value &first_column, const Value &place) const;
  Value load_words(const Pointer &group, const Value &place) const;
  Value code_at(const Pointer &group, const Value &place, int step) const;
  Value table_entry(const Pointer &table, const Value &code) const;
  Value decoded(const Vector &vector, const Value &code) const;

  Values for_each_group(const Pointer &block, const Value &number, const Values &initial,
                        const GroupBody &body) const;
  Values multiply_decoded(const Pointer &block, const Value &number, const Value &first_column,
                          const Pointer &row, const Values &sums) const;
  Values multiply_codes(const Pointer &block, const Value &number, const Pointer &row) const;
  Values multiply_bytes(const Pointer &block, const Value &number, const Pointer &bytes) const;
  void survey_row(const Pointer &row, const Pointer &facts, const Pointer &bytes) const;

  Kernel &kernel_;
  Code &code_;
  Weights weights_;
  ops::DequantizeLoad op_;
  int lanes_, vectors_;
  CompressedFormat format_;
  /// What all zero points have in common.
  double common_zero_ = 0;
  Pointer table_;
};

} // namespace sartor::codegen::cpu
