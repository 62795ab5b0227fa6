// The packed layout of compressed weights. See ../contraction.h for the terms, and `NestedLoad` for
// super-blocks.
#pragma once

#include "passes/quantized/blocked_rows.h"
#include "passes/quantized/quantized.h"

namespace sartor::codegen::cpu {

/// Some bits of each of a column's values in one super-block, from bit `first_bit` on. A plane is
/// rows of NR words, one for each column. Byte j of a word of w bytes holds values j, j + w and so
/// on, lowest first, until it is full. Values of 16 bits or more take a word each.
struct BitPlane {
  /// Value i starts at bit `shift_of(i)` of this byte of the super-block, for the first column.
  int64_t byte_of(int64_t i) const;
  int shift_of(int64_t i) const;
  int mask() const { return (1 << bits) - 1; }

  int64_t offset;
  int first_bit, bits;
  int64_t word_bytes, nr;
};

/// Where one of the `packed_operands` lies.
struct PackedField {
  /// Each value, plus `bias`, is bits [`first_bit`, `first_bit + bits`) of what the planes hold.
  /// Adding the bias flips the value's top bit, or nothing.
  std::vector<BitPlane> planes;
  int first_bit, bits, bias;
  /// The operand's rows in each super-block.
  int64_t rows;
};

/// A panel of NR columns is a list of super-blocks, each of `sub_blocks` quantisation blocks that
/// are `block_k` long in K. A super-block holds a row of scales, a row of zero points or minimums,
/// the planes of its sub-scales with the sub-minimums above them, and the planes of its values.
struct CompressedFormat {
  /// The layout for weights.h, with one plane of values. Those of fewer than 8 bits are unsigned,
  /// and eight of them fill a word.
  static CompressedFormat of(const NestedLoad &op, int64_t k, int64_t nr);
  /// The layout for int8_gemm.h, in words of four bytes. Values take only the bits that they use,
  /// and those of 8 bits have the type `bytes`, int8 or uint8.
  static CompressedFormat for_dot_products(const NestedLoad &op, int64_t k, int64_t nr,
                                           DType bytes);

  int64_t nr, k, block_k, sub_blocks;
  /// The size of one scale, and of one zero point or minimum; 0 if there are none.
  int64_t scale_bytes, zero_bytes;
  int value_bits, sub_scale_bits, sub_minimum_bits;
  int64_t word_bytes;
  /// What is added to each value, sub-scale and sub-minimum to store it.
  int bias, sub_scale_bias, sub_minimum_bias;

  int64_t super_k() const { return block_k * sub_blocks; }
  /// The bytes of a super-block that come before its values.
  int64_t header_bytes() const;
  int64_t super_block_bytes() const { return header_bytes() + nr * super_k() * value_bits / 8; }
  int64_t panel_bytes() const { return k / super_k() * super_block_bytes(); }
  int64_t total_bytes(int64_t columns) const;

  PackedField values() const;
  PackedField sub_scales() const;
  PackedField sub_minimums() const;
  /// One for each of the `packed_operands`.
  std::vector<PackedField> fields() const;

  /// The `layout_key` of the panels, for weights that `view` shows as [K..., N].
  std::string key(const StridedView &view) const;
  /// Fills zeroed panels from the `packed_operands`, which may be lazy.
  void write(const std::vector<Array> &sources, const StridedView &view, std::byte *target) const;
};

/// Whether a scale or a zero point is given, and is not a single number.
bool has_many(const Tensor &parameter);
/// The operands that the panels hold: the quantised values, and then those that there are of the
/// scales, the zero points or minimums, the sub-scales and the sub-minimums.
std::vector<Tensor> packed_operands(const NestedLoad &op);
/// What is added to a value of fewer than 8 bits to make it unsigned; 0 for other types.
int unsigned_bias(DType dtype);

} // namespace sartor::codegen::cpu
