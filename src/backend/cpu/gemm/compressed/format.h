// The packed layout of compressed weights. See ../contraction.h for the terms.
#pragma once

#include "graph/ops.h"
#include "passes/quantized/quantized.h"

namespace sartor::codegen::cpu {

/// A panel of NR columns is a list of quantisation blocks, each `block_k` long in K. A block holds
/// a row of scales, a row of zero points, and then the quantised values in groups of eight k
/// indices. Values of 8 or 16 bits lie row by row. Narrower ones are unsigned, and each column has
/// one word in a group: for 4 bits, its bytes hold k = 0 to 3 in their low nibbles and k = 4 to 7
/// in their high nibbles, and for 2 bits it holds them in order.
struct CompressedFormat {
  static CompressedFormat of(const ops::DequantizeLoad &op, int64_t k, int64_t nr);
  /// The layout for int8_gemm.h. It differs for 8-bit values: each column has a word for four k
  /// indices, whose bytes have the type `bytes`, int8 or uint8. Values of 5 or 6 bits keep their
  /// low nibbles as 4-bit values do, and their `high_bits` in rows of words that end the block's
  /// header. Byte i of such a word holds those of k = i, i + 4 and so on.
  static CompressedFormat for_dot_products(const ops::DequantizeLoad &op, int64_t k, int64_t nr,
                                           DType bytes);

  int64_t nr, k, block_k, value_bits;
  /// The size of one scale and of one zero point; 0 if the blocks do not store them.
  int64_t scale_bytes, zero_bytes;
  /// The bytes of one column that lie together.
  int64_t word_bytes;
  /// What is added to each value to store it. That flips its top bit, or nothing.
  int bias;
  /// The bits of a value beyond `value_bits`.
  int high_bits = 0;

  int64_t group_bytes() const { return nr * value_bits; }
  int64_t parameter_bytes() const { return nr * (scale_bytes + zero_bytes); }
  int64_t header_bytes() const { return parameter_bytes() + nr * block_k * high_bits / 8; }
  int64_t block_bytes() const { return header_bytes() + block_k / compressed_rows * group_bytes(); }
  int64_t panel_bytes() const { return k / block_k * block_bytes(); }
  int64_t total_bytes(int64_t columns) const;

  // A value starts at bit `shift_of(row)` of the byte `row_offset(row) + column_offset(column)`.
  int64_t row_offset(int64_t row) const;
  int64_t column_offset(int64_t column) const;
  int shift_of(int64_t row) const;
  // Likewise for its high bits.
  int64_t high_offset(int64_t row) const;
  int high_shift_of(int64_t row) const;

  /// The `layout_key` of the panels, for weights that `view` shows as [K..., N].
  std::string key(const StridedView &view) const;
  /// Fills zeroed panels from the `packed_operands`, which may be lazy.
  void write(const std::vector<Array> &sources, const StridedView &view, std::byte *target) const;
};

/// Whether a scale or a zero point is given, and is not a single number.
bool has_many(const Tensor &parameter);
/// The operands that the panels hold: the quantised values, and any scales and zero points.
std::vector<Tensor> packed_operands(const ops::DequantizeLoad &op);
/// What is added to a value of fewer than 8 bits to make it unsigned; 0 for other types.
int unsigned_bias(DType dtype);

} // namespace sartor::codegen::cpu
