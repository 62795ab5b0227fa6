// Instructions that multiply small matrices: Arm's BFMMLA and Intel's AMX.
#pragma once

#include "backend/cpu/code.h"

namespace sartor::codegen::cpu {

/// Rounds float32 to the nearest bfloat16, ties to even, and returns its bits as uint16. A NaN
/// stays a NaN, and x86 flushes subnormals to zero. The target must have `bf16` or `amx`.
Value rounded_to_bfloat16(const Value &x);

/// Adds the product of a 2 x 4 and a 4 x 2 matrix of bfloat16 to the row-major 2 x 2 `sums`. `data`
/// holds two rows, and `weights` two columns.
Value add_matrix_product_bfmmla(const Value &sums, const Value &data, const Value &weights);

/// AMX's eight tile registers, each configured as 16 rows of 64 bytes. A kernel that uses them
/// loads that configuration when it starts, and releases them when it returns. Their contents are
/// defined only among the calls on one object. If `Target::emulates_amx`, they are arrays on the
/// stack.
class AmxTiles {
public:
  static constexpr int count = 8, rows = 16, row_bytes = 64;

  explicit AmxTiles(Code &code);
  /// Frees the tile registers. `Code::finish` calls it at the end of a kernel that used them.
  static void release(Code &code);

  void zero(int tile) const;
  /// `stride` is the distance between rows in bytes, and may be 0.
  void load(int tile, const Pointer &first, const Value &stride) const;
  void store(int tile, const Pointer &first, const Value &stride) const;
  /// Adds the matrix product of `data` and `weights` to `sums`. A row of `weights` holds four bytes
  /// of K for each of 16 columns. `data_type` is bfloat16, or uint8 with int8 weights.
  void multiply_add(DType data_type, int sums, int data, int weights) const;

private:
  Pointer emulated_row(int tile, const Value &row) const;
  void emulate_multiply_add(DType data_type, int sums, int data, int weights) const;

  Code &code_;
  /// Null unless the tiles are emulated.
  Pointer emulated_;
};

} // namespace sartor::codegen::cpu
