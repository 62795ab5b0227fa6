// Weights of a float GEMM that stay compressed in memory: 16-bit floats, 8-bit or 4-bit integers
// with scales, or indices into a lookup table. GEMM dequantises one panel at a time into scratch;
// GEMV (M = 1) dequantises in registers.
#pragma once

#include "backend/cpu/gemm/contraction.h"
#include "backend/cpu/gemm/register_tile.h"

namespace sartor::codegen::cpu {

/// Whether `weights` are floats that come from a `dequantize_load`.
bool has_compressed_floats(const Tensor &weights);

/// The packed layout. A panel of NR columns is a list of quantisation blocks, each `block_k` long
/// in K. A block holds a row of scales, a row of zero points, and then the quantised values in
/// groups of eight k indices. In a group of 4-bit values each column has one 32-bit word, whose
/// bytes hold k = 0 to 3 in their low nibbles and k = 4 to 7 in their high nibbles, unsigned.
struct CompressedFormat {
  int64_t nr, k, block_k, value_bits;
  /// The size of one scale and of one zero point; 0 if the blocks do not store them.
  int64_t scale_bytes, zero_bytes;

  int64_t group_bytes() const { return nr * value_bits; }
  int64_t header_bytes() const { return nr * (scale_bytes + zero_bytes); }
  int64_t block_bytes() const;
  int64_t panel_bytes() const { return k / block_k * block_bytes(); }
};

class CompressedWeights {
public:
  CompressedWeights(Kernel &kernel, const Contraction &contraction, const TileShape &tile);

  /// Adds the packed panels to the kernel as a constant, and returns a byte pointer to them.
  Pointer add_panels();
  const CompressedFormat &format() const { return format_; }

  /// Emits the dequantisation of `panel` to `target`, as floats of shape [K, NR].
  void expand(const Pointer &panel, const Value &first_column, const Pointer &target) const;
  /// Emits `row` times `panel`, and returns the NR sums. `row` must not change during a launch,
  /// because each thread caches its block sums and its int8 copy.
  Values gemv(const Pointer &panel, const Value &first_column, const Pointer &row);

private:
  /// The dequantisation parameters for one vector of a block's columns.
  struct Vector {
    Value scale, zero;
    Pointer table;
  };
  /// Accumulates one group of eight k indices, of which `k` is the first, into `sums`.
  using GroupBody = std::function<Values(const Pointer &group, const Value &k, Values sums)>;

  Vector vector_of(const Pointer &block, const Value &first_column, const Value &place) const;
  Value load_words(const Pointer &group, const Value &place) const;
  Value value_at(const Pointer &group, const Value &place, int k) const;
  Value table_entry(const Pointer &table, const Value &quantized) const;
  Value dequantized(const Vector &vector, const Value &quantized) const;

  Values for_each_group(const Pointer &block, const Value &number, const Values &initial,
                        const GroupBody &body) const;
  Values multiply_dequantized(const Pointer &block, const Value &number, const Value &first_column,
                              const Pointer &row, const Values &sums) const;
  Values multiply_quantized(const Pointer &block, const Value &number, const Pointer &row) const;
  Values multiply_bytes(const Pointer &block, const Value &number, const Pointer &bytes) const;
  void prepare_row(const Pointer &row, const Pointer &row_stats, const Pointer &bytes) const;

  Kernel &kernel_;
  Code &code_;
  Weights weights_;
  ops::DequantizeLoad op_;
  int lanes_, vectors_;
  CompressedFormat format_;
  /// The part of the zero point that all weights share: a scalar zero point, plus the 8 that makes
  /// int4 values unsigned.
  double common_zero_ = 0;
  Pointer table_;
};

} // namespace sartor::codegen::cpu
