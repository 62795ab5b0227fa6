// The producer's side of a tensor that is stored as scaled int16; see rounded_tensors.h. The
// epilogue stores a block of floats to scratch, which is rounded while it is still in the cache.
#pragma once

#include "backend/cpu/expression.h"
#include "backend/cpu/gemm/contraction.h"
#include "backend/cpu/gemm/rounded/block_scaling.h"

namespace sartor::codegen::cpu {

class RoundedOutput {
public:
  /// Null unless the kernel's result is stored rounded. Otherwise it redirects `Kernel::output`, so
  /// call it before constructing the `Epilogue`. The scratch holds `max_rows` rows of one part. A
  /// part has the fewest columns that are both whole blocks and a multiple of `column_step`.
  static std::unique_ptr<RoundedOutput> of(Kernel &kernel, const Dim &max_rows,
                                           int64_t column_step);
  /// For a generator that computes whole rows: there is one part, of a few rows.
  static std::unique_ptr<RoundedOutput> of_whole_rows(Kernel &kernel);
  RoundedOutput(Kernel &kernel, const Dim &max_rows, int64_t column_step);

  int64_t part_columns() const { return part_columns_; }
  int64_t parts() const;

  /// The base for `Epilogue::store_at` that puts one part of the rows from `first_row` in scratch.
  Pointer base_for(const Value &first_row, const Value &part) const;
  /// Rounds `count` of those rows into the result.
  void round(const Value &first_row, const Value &count, const Value &part) const;

  /// For `of_whole_rows`. Cuts the rows [first, end) into runs that fit the scratch. `compute`
  /// must store each run through the epilogue, and then the run is rounded.
  void compute_rows(const Value &first, const Value &end, Epilogue &epilogue,
                    const RowRange &compute) const;
  /// The same for all rows, as the kernel's work items. `cycles` leaves out the rounding.
  void generate_rows(const Dim &cycles, Epilogue &epilogue, const RowRange &compute) const;

private:
  Kernel &kernel_;
  ScaledBlocks blocks_;
  Dim max_rows_, rows_;
  int64_t part_columns_;
  ScaledRows result_;
  RowQuantizer quantizer_;
  Pointer balance_, floats_;
};

/// Generates a region with no fusion root, whose result is stored rounded.
void generate_rounded_loop(Kernel &kernel);

} // namespace sartor::codegen::cpu
