// The end of a register tile: the epilogue, the stores, and the prefetching of what they touch. See
// contraction.h for the terms. A `first_row` counts within the matrix.
#pragma once

#include "backend/cpu/expression.h"
#include "backend/cpu/gemm/tiling.h"

namespace sartor::codegen::cpu {

/// The columns of the result that one panel computes.
struct PanelColumns {
  Position batch;
  /// The panel's first column within its convolution group, and that group's first column in the
  /// result.
  Value first, group_first;
  /// The register tile's width in vectors. A narrow last panel has fewer than the others.
  int vectors = 0;
};

class TileOutput {
public:
  TileOutput(Kernel &kernel, const Contraction &contraction, const Tiling &tiling);

  Epilogue &epilogue() { return epilogue_; }
  const Epilogue &epilogue() const { return epilogue_; }

  /// The run-time condition under which a tile of `mr` rows may `finish_from_registers`. It is
  /// false for a costly epilogue, whose constants would spill the sums.
  Value can_finish_from_registers(const PanelColumns &panel, const RowTiles &tiles,
                                  const Value &mr) const;
  /// Applies the epilogue to `sums`, which are rows of `panel.vectors` vectors, and stores the
  /// results.
  void finish_from_registers(const PanelColumns &panel, const Value &first_row,
                             const Values &sums) const;
  /// The same in a loop, which suits any tile. `saved` holds `mr` rows of NR sums.
  void finish_from_memory(const PanelColumns &panel, const Value &first_row, const Value &mr,
                          const Pointer &saved) const;

  /// With a long K, a tile prefetches all its output lines before the K loop of its last KC block.
  void prefetch_before_k_loop(const PanelColumns &panel, const Value &first_row, const Operand &mr,
                              const Value &is_last_kc) const;
  /// With a short K that burst would be noticeable, so each iteration prefetches one row. Call both
  /// functions: each emits nothing where it does not apply.
  void prefetch_in_k_loop(const PanelColumns &panel, const Value &first_row, int64_t mr,
                          Value iteration) const;

private:
  bool is_last_panel(const PanelColumns &panel) const;
  int64_t live_columns(const PanelColumns &panel) const;
  Value has_live_columns(const PanelColumns &panel) const;
  std::vector<Expression::Place> places_of(const PanelColumns &panel, const Value &first_row,
                                           const Values &sums) const;
  Position position_of(const PanelColumns &panel, const Value &row, const Value &column) const;

  bool has_short_k() const;
  std::vector<Access> row_accesses() const;
  void prefetch_row(const Access &access, const PanelColumns &panel, const Value &row) const;

  Code &code_;
  const Contraction &c_;
  const Tiling &t_;
  Epilogue epilogue_;
  int64_t nr_, column_axis_;
  MergedAxes row_axes_;
};

} // namespace sartor::codegen::cpu
